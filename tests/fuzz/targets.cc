#include "tests/fuzz/targets.h"

#include <algorithm>
#include <array>

#include "core/broadcast/broadcast_core.h"
#include "core/broadcast/logs/payloads.h"
#include "core/broadcast/reading/cursor.h"
#include "core/check.h"
#include "core/epoch/epoch_core.h"
#include "core/storage/records.h"
#include "core/storage/restorer.h"
#include "service/members.h"
#include "tests/fuzz/recording.h"

namespace epochcast::fuzz {
namespace {

using core::CallId;
using core::Check;

// Errors go to terminals and logs, whatever the input was.
bool Refuse(const absl::Status& status) {
  const auto printable = [](char c) { return c >= ' ' || c < 0; };
  Check(!status.message().empty() && std::ranges::all_of(status.message(), printable), "an error is one line of text");
  return false;
}

bool RunCursor(std::string_view input) {
  const absl::StatusOr<core::Cursor> cursor = core::ParseCursor(input);
  if (!cursor.ok()) return Refuse(cursor.status());
  const absl::StatusOr<core::Cursor> again = core::ParseCursor(core::FormatCursor(*cursor));
  Check(again.ok() && again->cluster == cursor->cluster && again->prefix == cursor->prefix &&
            again->ahead == cursor->ahead,
        "a cursor round-trips");
  return true;
}

std::vector<std::string> CursorSamples() {
  const core::ClusterId cluster(7);
  const core::OriginId origin(17);
  const core::Frontier frontier({{origin, core::Seq(5)}, {origin + 1, core::Seq(1 << 30)}});
  const core::Cursor cursor{cluster, {core::Index(99), 0xC0FFEE}, frontier};
  return {core::FormatCursor({cluster}), core::FormatCursor(cursor),
          core::CompleteStem(core::StemInOrder(cursor, cursor.prefix, core::Seq(1234)), core::Seq(1235)),
          core::CompleteStem(core::StemBeyondOrder(cursor, origin), core::Seq(1234)),
          core::CompleteStem(core::ReceiptStem(cluster, origin), core::Seq(1))};
}

bool RunMembers(std::string_view input) {
  const auto members = service::ParseMembers(std::string(input));
  if (!members.ok()) return Refuse(members.status());
  Check(!members->empty() && members->size() <= core::kSlots, "every member has a slot");
  const auto out_of_order = [](const auto& a, const auto& b) { return a.name >= b.name; };
  Check(std::ranges::adjacent_find(*members, out_of_order) == members->end(), "members are sorted and distinct");
  return true;
}

std::vector<std::string> MembersSamples() {
  return {"n1=localhost:7501", "b=[::1]:7502, a=127.0.0.1:7501 ,c=n3.example:1"};
}

void Read(const core::EpochIndication& /*indication*/) {}

void Read(const core::BroadcastIndication& indication) {
  const auto* page = std::get_if<core::Page>(&indication);
  if (page == nullptr) return;
  for (const core::Slice& slice : page->slices)
    Check(core::CountPayloads(slice.body) == slice.count, "a page is well formed");
  Check(core::ParseCursor(page->cursor).ok(), "a page has a cursor");
}

core::EpochRequest Reader(const core::EpochCore& /*core*/) { return core::Watch{.election = "job"}; }
core::BroadcastRequest Reader(const core::BroadcastCore& /*core*/) { return core::Subscribe{}; }

// Restarts member a on `store`, hands it the messages, and lets it work on them with a client looking on.
template <class Core>
void Boot(core::MemoryStore store, std::vector<typename Core::Incoming> messages) {
  core::Moment moment = Record().end;
  Core node(Record().config, store, moment);
  const auto work = [&](core::Duration time) {
    moment.now += time;
    auto effects = node.Poll(moment);
    store.Apply(effects.write);
    if (!effects.write.empty()) node.OnSynced(effects.write.id, moment);
    for (const auto& [call, indication] : effects.indications) Read(indication);
  };
  work({});
  for (auto& message : messages) {
    node.OnPeerMessage("b", std::move(message), moment);
    work({});
  }
  for (uint64_t call = 1; call <= 4; ++call) {
    node.OnRequest(CallId(call), Reader(node), moment);
    work(std::chrono::milliseconds(300));
  }
}

template <class Core>
bool RunLane(std::string_view input) {
  typename Core::Incoming message;
  if (!core::ParseRecord(input, message)) return false;
  // A restarted node takes only a whole table, and the samples are changes.
  if constexpr (std::is_same_v<Core, core::EpochCore>) {
    message.mutable_piece()->set_since(0);
  } else {
    message.mutable_span()->set_since(0);
  }
  Boot<Core>(Record().midway, {message, message});
  return true;
}

// The first byte picks the lane.
bool RunPeer(std::string_view input) {
  if (input.empty()) return false;
  return input[0] == 'c' ? RunLane<core::EpochCore>(input.substr(1)) : RunLane<core::BroadcastCore>(input.substr(1));
}

std::vector<std::string> PeerSamples() {
  std::vector<std::string> samples;
  for (const std::string& message : Record().heartbeats) samples.push_back('c' + message);
  for (const std::string& message : Record().replications) samples.push_back('r' + message);
  return samples;
}

// The first byte picks a record of a real store, and the rest replaces it. The node runs on, or calls it damage.
bool RunRecord(std::string_view input) {
  if (input.empty()) return false;
  core::MemoryStore store = Record().final;
  core::Write write;
  const size_t index = static_cast<uint8_t>(input[0]) % store.values().size();
  write.Put(std::next(store.values().begin(), static_cast<int>(index))->first, std::string(input.substr(1)));
  store.Apply(write);

  core::Restorer restorer;
  for (const auto& [key, value] : store.values()) {
    if (!core::BelongsInBackup(key)) continue;
    if (const absl::Status added = restorer.Add(key, *value, write); !added.ok()) Refuse(added);
  }
  try {
    Boot<core::EpochCore>(store, {});
    Boot<core::BroadcastCore>(store, {});
    return true;
  } catch (const core::MemoryStore::Damage& damage) {
    return Refuse(absl::DataLossError(damage.what()));
  }
}

std::vector<std::string> RecordSamples() {
  std::vector<std::string> samples;
  for (const auto& [key, value] : Record().final.values())
    samples.push_back(static_cast<char>(samples.size()) + *value);
  return samples;
}

}  // namespace

std::span<const Target> Targets() {
  static constexpr std::array kTargets = {
      Target{"cursor", RunCursor, CursorSamples},
      Target{"members", RunMembers, MembersSamples},
      Target{"peer", RunPeer, PeerSamples},
      Target{"record", RunRecord, RecordSamples},
  };
  return kTargets;
}

}  // namespace epochcast::fuzz
