#include "tests/sim/scenarios/sim_cluster.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "core/broadcast/logs/payloads.h"
#include "gtest/gtest.h"
#include "service/driver/translate.h"

namespace epochcast::sim {
namespace {

Detail DetailFromEnvironment() {
  const char* level = std::getenv("EPOCHCAST_TRACE");
  return level == nullptr ? Detail::kNone : std::string_view(level) == "2" ? Detail::kMessages : Detail::kStory;
}

// Each returns whether the node waits for a NextPage.
bool Collect(const core::Acknowledged& acknowledged, Reply& reply) {
  for (const core::Acknowledgement& run : acknowledged.runs) {
    reply.acknowledged.push_back(run.first);
    reply.indexes.push_back(run.first_index.value());
    reply.fenced_out |= run.fenced_out;
  }
  reply.folded = acknowledged.folded;
  reply.folded_index = acknowledged.folded_index.value();
  return false;
}

bool Collect(const core::Page& page, Reply& reply) {
  v1::SubscribeResponse response;
  service::Fill(page, /*compact_cursors=*/false, response);
  for (const v1::Deliver& deliver : response.delivers()) {
    reply.payloads.push_back(deliver.payload());
    reply.indexes.push_back(deliver.index());
    reply.times.push_back(deliver.time_micros());
  }
  reply.cursor = response.cursor();
  reply.name_generation = std::max(reply.name_generation, page.name_generation);
  return true;
}

bool Collect(const std::vector<core::FenceInfo>& fences, Reply& reply) {
  reply.fences.insert(reply.fences.end(), fences.begin(), fences.end());
  return true;
}

bool Collect(const std::vector<core::CursorInfo>& cursors, Reply& reply) {
  reply.cursors.insert(reply.cursors.end(), cursors.begin(), cursors.end());
  return true;
}

bool Collect(const core::Raised& raised, Reply& reply) {
  reply.fence = raised.fence;
  return false;
}

bool Collect(const core::MemberProgress& progress, Reply& reply) {
  reply.progress = progress;
  return false;
}

bool Collect(const core::Ended& ended, Reply& reply) {
  reply.status = ended.status;
  return false;
}

bool Collect(core::WantsMore /*wants_more*/, Reply& /*reply*/) { return false; }

}  // namespace

SimCluster::SimCluster(Unstarted, const ClusterOptions& options, uint64_t seed)
    : world_(seed, DetailFromEnvironment()), stage_(world_, options) {}

SimCluster::SimCluster(const ClusterOptions& options, uint64_t seed) : SimCluster(Unstarted(), options, seed) {
  nodes().Start(nodes().everyone());
  RunUntilReady();
}

SimCluster::~SimCluster() {
  EXPECT_EQ(world_.failure(), "");
  EXPECT_EQ(stage_.Judge(), absl::OkStatus());
}

SlotSet SimCluster::Members(std::string_view names) {
  SlotSet members;
  for (const char name : names) members.insert(Slot(name - 'A' + 1));
  return members;
}

void SimCluster::Start(std::string_view names) { nodes().Start(Members(names)); }

void SimCluster::Crash(std::string_view names) {
  for (const char name : names) (*this)[name].Crash();
}

void SimCluster::Cut(std::string_view left, std::string_view right) {
  world_.Trace("test", "cuts ", left, " <-> ", right);
  nodes().network().Cut(Members(left), Members(right));
}

void SimCluster::SetWeather(Weather weather) {
  nodes().network().SetWeather(nodes().everyone(), nodes().everyone(), weather);
}

void SimCluster::RunUntil(absl::FunctionRef<bool()> done, Duration limit) {
  const Time from = world_.now();
  if (!world_.RunUntil(done, limit)) world_.Fail(absl::StrCat("the wait that began at ", from.count(), " us ran out"));
}

void SimCluster::RunUntilReady() {
  RunUntil([this] {
    return std::ranges::all_of(nodes(),
                               [](const Node& node) { return !node.running() || (node.ready() && node.IsVoter()); });
  });
}

void SimCluster::RunUntilQuiet() {
  RunFor(10ms);
  RunUntil([this] { return nodes().Converged(); });
}

const Reply& SimCluster::Send(char node, core::BroadcastRequest request) {
  Reply& reply = replies_.emplace_back();
  // A call is in its lane's hands until it ends, and the listener needs it no longer than that.
  const auto call = std::make_shared<std::weak_ptr<Call<core::BroadcastCore>>>();
  *call =
      (*this)[node].replicate().Open(std::move(request), [&reply, call](const core::BroadcastIndication& indication) {
        if (std::visit([&](const auto& what) { return Collect(what, reply); }, indication))
          call->lock()->Send(core::NextPage{});
      });
  return reply;
}

const Reply& SimCluster::Broadcast(char node, const std::string& payload, const std::string& key) {
  v1::BroadcastRequest request;
  request.set_payload(payload);
  request.set_key(key);
  return Send(node, service::ToCore(request));
}

const Reply& SimCluster::Publish(char node, const std::string& payload, core::Publication publication) {
  core::AppendPayload(payload, publication.body);
  return Send(node, core::Publish{.publications = {std::move(publication)}, .last = true});
}

const Reply& SimCluster::Await(const Reply& reply) {
  RunUntil([&] { return reply.status.has_value(); });
  return reply;
}

const Reply& SimCluster::ReadFrom(char node, const std::string& cursor) {
  return Await(Send(node, core::Subscribe{.from = cursor, .no_follow = true}));
}

std::vector<std::string> SimCluster::Delivered(char node) {
  const Reply& reply = Send(node, core::Subscribe{.causal = true});
  RunFor(20ms);
  return reply.payloads;
}

bool SimCluster::HasDeliveredAny(char node) { return !StoredLogs((*this)[node].disk().synced()).delivered.empty(); }

Watcher& SimCluster::Watch(char node, core::Watch watch) {
  return stage_.Add<Watcher>(absl::StrCat("watcher@", (*this)[node].name()), (*this)[node].only(), std::move(watch));
}

Candidate& SimCluster::Campaign(std::string_view through, const std::string& election, std::optional<Duration> ttl) {
  auto& candidate = stage_.Add<Candidate>(absl::StrCat("c", candidates_++), Members(through), election, ttl);
  candidate.Campaign();
  return candidate;
}

absl::Status SimCluster::Refusal(char node, core::EpochRequest request) {
  absl::Status status;
  const auto call = (*this)[node].control().Open(std::move(request), [&](const core::EpochIndication& indication) {
    if (const auto* ended = std::get_if<core::Ended>(&indication)) status = ended->status;
  });
  RunFor(5ms);
  call->Abandon();
  return status;
}

}  // namespace epochcast::sim
