#include "epochcast/client.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/ask.h"
#include "client/campaigns.h"
#include "client/cursor_saver.h"
#include "client/fences.h"
#include "client/logic/campaign_line.h"
#include "client/logic/request_limits.h"
#include "client/members.h"
#include "client/named_cursors.h"
#include "client/publisher.h"
#include "client/response_reader.h"
#include "client/streams.h"
#include "client/transport.h"
#include "epochcast/v1/admin.pb.h"

namespace epochcast {
namespace {

using client::BootTime;
using client::ResponseReader;

// The highest timestamp that GetEpoch has returned for each election that is in use.
class HighestEpochs {
 public:
  // False if `ts` is lower than an earlier one.
  bool Admit(const EpochOptions& options, uint64_t ts) {
    const std::lock_guard lock(mutex_);
    if (recent_.size() >= kGenerationSize) older_ = std::exchange(recent_, {});
    const Key key(options.election, options.eventual);
    recent_.insert(older_.extract(key));
    uint64_t& highest = recent_[key];
    highest = std::max(highest, ts);
    return ts == highest;
  }

 private:
  using Key = std::pair<std::string, bool>;
  // As many as a node lets be live at once.
  static constexpr size_t kGenerationSize = 10'000;

  std::mutex mutex_;
  std::map<Key, uint64_t> recent_;
  std::map<Key, uint64_t> older_;
};

MemberState ToMemberState(v1::MemberState state) {
  switch (state) {
    case v1::MEMBER_STATE_FOUNDING:
      return MemberState::kFounding;
    case v1::MEMBER_STATE_LEARNER:
      return MemberState::kLearner;
    case v1::MEMBER_STATE_VOTER:
      return MemberState::kVoter;
    case v1::MEMBER_STATE_STALLED:
      return MemberState::kStalled;
    case v1::MEMBER_STATE_FULL:
      return MemberState::kFull;
    default:
      return MemberState::kUnheard;
  }
}

NodeStatus ToNodeStatus(const std::string& endpoint, const v1::StatusResponse& response) {
  NodeStatus status{.endpoint = endpoint,
                    .name = response.name(),
                    .version = response.version(),
                    .cluster_id = response.cluster_id(),
                    .ready = response.ready(),
                    .reason = response.reason(),
                    .epoch_ts = response.epoch_ts(),
                    .key_index_bytes = response.key_index_bytes(),
                    .elections_wait = absl::Microseconds(response.elections_wait_micros())};
  for (const v1::MemberStatus& member : response.members()) {
    status.members.push_back({.name = member.name(),
                              .state = ToMemberState(member.state()),
                              .reaches = {member.reaches().begin(), member.reaches().end()},
                              .leader = member.leader(),
                              .lag_bytes = member.lag_bytes(),
                              .kept_bytes = member.kept_bytes(),
                              .disk_free_bytes = member.disk_free_bytes(),
                              .lag_unknown = member.lag_unknown(),
                              .address = member.address(),
                              .version = member.version(),
                              .standing = client::ToStanding(member.standing())});
    if (member.has_round_trip_micros())
      status.members.back().round_trip = absl::Microseconds(member.round_trip_micros());
  }
  return status;
}

absl::StatusOr<std::vector<ConnectedClient>> ListClients(const std::shared_ptr<client::Transport>& transport,
                                                         size_t endpoint) {
  const auto list = client::AskForList<v1::ListClientsResponse>(transport, "/epochcast.v1.AdminService/ListClients",
                                                                v1::ListClientsRequest(), endpoint);
  if (!list.ok()) return list.status();
  std::vector<ConnectedClient> clients;
  for (const v1::ConnectedClient& each : list->clients()) {
    clients.push_back({.address = each.address(),
                       .certificate_names = {each.certificate_names().begin(), each.certificate_names().end()},
                       .calls = {each.calls().begin(), each.calls().end()},
                       .connected_for = absl::Microseconds(each.connected_micros())});
  }
  return clients;
}

}  // namespace

struct Client::Impl {
  Impl(std::vector<std::string> endpoints, ClientOptions options)
      : transport(client::Transport::Create(std::move(endpoints), std::move(options))) {}
  ~Impl() { Close(); }

  void Close() {
    std::call_once(closing, [this] {
      // The campaigns go last: a loss callback may be waiting for the publisher, and a successor would fence a save
      // out.
      publisher->Close();
      savers.FinishAll();
      campaigns.Close();
      transport->Close();
    });
  }

  const std::shared_ptr<client::Transport> transport;
  const absl::Status configuration_status = transport->status();
  const absl::Duration timeout = transport->options().timeout;
  const std::shared_ptr<client::Publisher> publisher = std::make_shared<client::Publisher>(*transport);
  client::Campaigns campaigns{transport};
  client::CursorSavers savers;
  HighestEpochs highest_epochs;
  std::once_flag closing;
};

Client::Client(std::vector<std::string> endpoints, ClientOptions options)
    : impl_(std::make_unique<Impl>(std::move(endpoints), std::move(options))) {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

absl::Status Client::configuration_status() const { return impl_->configuration_status; }

absl::StatusOr<Receipt> Client::Broadcast(std::string_view payload, const BroadcastOptions& options) {
  return impl_->publisher->Broadcast(payload, options);
}

absl::Status Client::BroadcastAsync(std::string_view payload, const BroadcastOptions& options, Completion done) {
  return impl_->publisher->BroadcastAsync(payload, options, std::move(done));
}

absl::Status Client::Flush() { return impl_->publisher->Flush(); }

Subscription Client::Subscribe(const SubscribeOptions& options) {
  return client::OpenSubscription(impl_->transport, impl_->publisher, impl_->savers, options);
}

absl::StatusOr<Epoch> Client::GetEpoch(const EpochOptions& options) {
  ResponseReader<v1::GetEpochRequest, v1::GetEpochResponse> reader(
      impl_->transport, impl_->transport->NewFailover(options.timeout.value_or(impl_->timeout)),
      {.method = "/epochcast.v1.EpochService/GetEpoch",
       .request = [&] { return client::ToEpochRequest<v1::GetEpochRequest>(options); }},
      client::CheckEpochQuery(options));
  for (v1::GetEpochResponse response; reader.Next(response, absl::InfiniteFuture());) {
    Epoch epoch = client::ToEpoch(response.start_epoch());
    if (!epoch.has_leader() || impl_->highest_epochs.Admit(options, epoch.ts)) return epoch;
    reader.OnFailure(absl::UnavailableError("its epoch is older than one that this client has seen"), BootTime());
  }
  return reader.status();
}

absl::StatusOr<std::vector<LiveElection>> Client::Elections() {
  std::vector<LiveElection> elections;
  v1::ListElectionsRequest request;
  for (bool more = true; more;) {
    const auto page = client::Ask<v1::ListElectionsResponse>(
        impl_->transport, "/epochcast.v1.EpochService/ListElections", request, absl::OkStatus());
    if (!page.ok()) return page.status();
    for (const v1::ListElectionsResponse::Election& election : page->elections()) {
      elections.push_back({election.name(), client::ToEpoch(election.epoch()), client::FromProto(election.ttl()),
                           election.candidates()});
      request.set_after(election.name());
    }
    more = page->more();
  }
  return elections;
}

EpochWatch Client::WatchEpochs(const EpochOptions& options) {
  return client::OpenEpochWatch(impl_->transport, options);
}

Campaign Client::Campaign(const std::string& election, CampaignOptions options) {
  return impl_->campaigns.Start(election, std::move(options));
}

absl::StatusOr<NodeStatus> Client::Status() {
  ResponseReader<v1::StatusRequest, v1::StatusResponse> reader(
      impl_->transport, impl_->transport->NewFailover(impl_->timeout),
      {.method = "/epochcast.v1.AdminService/Status", .request = [] { return v1::StatusRequest(); }}, absl::OkStatus());
  v1::StatusResponse response;
  if (!reader.Next(response, absl::InfiniteFuture())) return reader.status();
  return ToNodeStatus(impl_->transport->endpoints()[reader.endpoint()], response);
}

std::vector<EndpointClients> Client::Clients() {
  // All at once, so that endpoints that are down cost one timeout between them.
  const std::vector<std::string>& endpoints = impl_->transport->endpoints();
  if (endpoints.empty()) return {{.clients = configuration_status()}};
  if (impl_->transport->OnIoThread()) return {{.clients = client::WouldDeadlockError()}};
  std::vector<EndpointClients> results(endpoints.size());
  std::vector<std::jthread> askers;
  askers.reserve(endpoints.size());
  for (size_t i = 0; i < endpoints.size(); ++i) {
    askers.emplace_back([&, i] { results[i] = {endpoints[i], ListClients(impl_->transport, i)}; });
  }
  askers.clear();
  return results;
}

absl::StatusOr<MemberList> Client::Members() { return client::ListMembers(impl_->transport); }

absl::StatusOr<MemberChange> Client::AddMember(const std::string& name, const std::string& address,
                                               const MemberChangeOptions& options) {
  return client::AddMember(impl_->transport, name, address, options);
}

absl::StatusOr<MemberChange> Client::RemoveMember(const std::string& name, const MemberChangeOptions& options) {
  return client::RemoveMember(impl_->transport, name, options);
}

absl::StatusOr<std::vector<FenceStatus>> Client::ListFences() { return client::ListFences(impl_->transport); }

absl::Status Client::DeleteFence(const std::string& election, bool* existed) {
  return client::DeleteFence(impl_->transport, election, existed);
}

absl::StatusOr<std::vector<NamedCursor>> Client::ListCursors() { return client::ListCursors(impl_->transport); }

absl::Status Client::SetCursor(const std::string& name, const std::string& to) {
  return client::SetCursor(impl_->transport, name, to);
}

absl::Status Client::DeleteCursor(const std::string& name, bool* existed) {
  return client::DeleteCursor(impl_->transport, name, existed);
}

std::vector<TrimResult> Client::Trim(const std::string& before, bool force) {
  using Reader = ResponseReader<v1::TrimRequest, v1::TrimResponse>;
  v1::TrimRequest request;
  request.set_before(before);
  request.set_force(force);
  std::vector<TrimResult> results;
  for (const std::string& endpoint : impl_->transport->endpoints()) {
    Reader reader(impl_->transport, client::Failover({endpoint}, 0, impl_->timeout, BootTime()),
                  {.method = "/epochcast.v1.AdminService/Trim",
                   .request = [&] { return request; },
                   .first_endpoint = results.size()},
                  client::CheckCursor(before));
    if (v1::TrimResponse response; reader.Next(response, absl::InfiniteFuture())) {
      results.push_back({.endpoint = endpoint, .oldest_cursor = response.oldest_cursor()});
    } else {
      results.push_back({.endpoint = endpoint, .oldest_cursor = reader.status()});
    }
  }
  if (results.empty()) results.push_back({.oldest_cursor = configuration_status()});
  return results;
}

absl::Status Client::Backup(const BackupSink& sink) {
  ResponseReader<v1::BackupRequest, v1::BackupResponse> reader(
      impl_->transport, impl_->transport->NewFailover(impl_->timeout),
      {.method = "/epochcast.v1.AdminService/Backup", .request = [] { return v1::BackupRequest(); }}, absl::OkStatus());
  bool begun = false;
  for (v1::BackupResponse response; reader.Next(response, absl::InfiniteFuture()); begun = true) {
    reader.StayWithThisNode();
    reader.failover().OnServing();
    if (absl::Status status = sink(response.chunk(), response.estimated_bytes()); !status.ok()) return status;
  }
  absl::Status status = reader.status();
  if (status.ok() || !begun) return status;
  return {status.code(), absl::StrCat("the backup from ", impl_->transport->endpoints()[reader.endpoint()],
                                      " broke off: ", status.message())};
}

void Client::Close() { impl_->Close(); }

}  // namespace epochcast
