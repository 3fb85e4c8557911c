#include "service/metrics.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "prometheus/text_serializer.h"
#include "service/clock.h"
#include "service/http_port.h"

namespace epochcast::service {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;
using State = core::MemberStatus::State;

constexpr std::pair<State, const char*> kStateNames[] = {{State::kUnheard, "unheard"}, {State::kFounding, "founding"},
                                                         {State::kLearner, "learner"}, {State::kVoter, "voter"},
                                                         {State::kStalled, "stalled"}, {State::kFull, "full"}};

// These start at 0, so that an alert sees the first one as an increase.
constexpr absl::StatusCode kUsualRefusals[] = {
    absl::StatusCode::kInvalidArgument, absl::StatusCode::kUnavailable,        absl::StatusCode::kResourceExhausted,
    absl::StatusCode::kOutOfRange,      absl::StatusCode::kFailedPrecondition, absl::StatusCode::kAlreadyExists,
    absl::StatusCode::kDataLoss,        absl::StatusCode::kPermissionDenied};

// A lane records several times a second.
constexpr std::chrono::seconds kSilenceThatIsAHang(10);
constexpr size_t kMostCursorsShown = 100;
constexpr char kUnavailable[] = "503 Service Unavailable";

double Seconds(std::chrono::nanoseconds span) { return std::chrono::duration<double>(span).count(); }

void Set(Gauge& gauge, uint64_t value) { gauge.Set(static_cast<double>(value)); }

// `count` begins again at 0 when the node restarts as a learner.
void Follow(Counter& counter, uint64_t& seen, uint64_t count) {
  counter.Increment(static_cast<double>(count - std::min(std::exchange(seen, count), count)));
}

// Those that lag come first, and of them those nearest to the oldest kept message, so that abandoned names hide none.
void KeepTheMostUrgent(std::vector<core::CursorInfo>& cursors) {
  std::ranges::sort(cursors, {}, [](const core::CursorInfo& each) {
    return std::tuple(each.lag == 0, std::abs(each.margin), std::string_view(each.name));
  });
  cursors.resize(std::min(cursors.size(), kMostCursorsShown));
}

// The series of things that come and go, such as members. For one thread at a time.
class PassingGauges {
 public:
  void Show(Family<Gauge>& family, const prometheus::Labels& labels, double value) {
    Gauge& gauge = family.Add(labels, value);
    gauge.Set(value);
    shown_[&gauge] = &family;
    stale_.erase(&gauge);
  }

  // Removes those that have not been shown since the last call.
  void RemoveTheRest() {
    for (const auto& [gauge, family] : stale_) family->Remove(gauge);
    stale_ = std::exchange(shown_, {});
  }

 private:
  std::map<Gauge*, Family<Gauge>*> shown_;
  std::map<Gauge*, Family<Gauge>*> stale_;
};

}  // namespace

struct Metrics::Series {
  Family<Gauge>& Gauges(const std::string& name, const char* help) const {
    return prometheus::BuildGauge().Name("epochcast_" + name).Help(help).Register(*registry);
  }
  Family<Counter>& Counters(const std::string& name, const char* help) const {
    return prometheus::BuildCounter().Name("epochcast_" + name).Help(help).Register(*registry);
  }
  Histogram& Latencies(const std::string& name, const char* help) const {
    const Histogram::BucketBoundaries seconds = {.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5};
    return prometheus::BuildHistogram().Name("epochcast_" + name).Help(help).Register(*registry).Add({}, seconds);
  }
  Counter& Refusals(absl::StatusCode code) const { return refusals.Add({{"code", absl::StatusCodeToString(code)}}); }
  HttpResponse Answer(const std::string& path);

  const core::Config config;
  const std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();

  Gauge& ready =
      Gauges("ready", "1 if this node can take a broadcast, votes, reaches a majority and has caught up.").Add({});
  Gauge& epoch = Gauges("epoch", "The timestamp of the cluster's own leased epoch, or 0 with no leader.").Add({});
  Gauge& has_leader = Gauges("has_leader", "1 if this node knows of a leader that holds the lease.").Add({});
  Gauge& is_leader = Gauges("is_leader", "1 if this node is that leader.").Add({});
  Gauge& lease_left = Gauges("lease_remaining_seconds", "What is left of this node's lease, if it leads.").Add({});
  Counter& leader_changes = Counters("leader_changes_total", "New epochs that this node has seen.").Add({});
  Gauge& elections = Gauges("elections", "Live elections.").Add({});
  Gauge& watchers = Gauges("watchers", "Open WatchEpochs streams.").Add({});
  Gauge& candidates = Gauges("candidates", "Open Campaign streams.").Add({});

  Counter& broadcasts = Counters("broadcasts_total", "Messages that this node has acknowledged.").Add({});
  Counter& deliveries = Counters("deliveries_total", "Messages sent to subscribers.").Add({});
  Histogram& broadcast_latency = Latencies("broadcast_duration_seconds", "From a request to its acknowledgement.");
  Histogram& sync_latency = Latencies("sync_duration_seconds", "Writing and syncing one group of writes.");
  Gauge& publishers = Gauges("publishers", "Open Broadcast calls and streams.").Add({});
  Gauge& subscribers = Gauges("subscribers", "Open Subscribe streams.").Add({});
  Gauge& streams = Gauges("streams", "Open streams of every kind.").Add({});
  Gauge& origins = Gauges("origins", "Logs in the store.").Add({});
  Gauge& kept = Gauges("kept_bytes", "The size of the messages that this node keeps.").Add({});
  Gauge& key_index = Gauges("key_index_bytes", "About how much is stored to recognise keys and publishers.").Add({});
  Gauge& disk_free = Gauges("disk_free_bytes", "Free space on the disk of the data directory.").Add({});

  Gauge& order_has_leader = Gauges("order_has_leader", "1 if this node trusts a member to order messages.").Add({});
  Gauge& order_is_leader = Gauges("order_is_leader", "1 if this node is that member.").Add({});
  Gauge& order_epoch = Gauges("order_epoch", "The timestamp of the epoch in which messages are ordered.").Add({});
  Gauge& order_index = Gauges("order_index", "The index of the last message in the order.").Add({});
  Gauge& unordered = Gauges("unordered_bytes", "What is stored and still waits for its place in the order.").Add({});
  Gauge& fences = Gauges("fences", "Elections that have a fence.").Add({});
  Gauge& named_cursors = Gauges("named_cursors", "Cursors that the cluster keeps.").Add({});
  Gauge& passed_cursors = Gauges("passed_cursors", "Named cursors whose next message this node has dropped.").Add({});
  Family<Gauge>& cursor_lag = Gauges("cursor_lag_messages", "About how many messages follow the named cursor.");
  Family<Gauge>& cursor_age = Gauges("cursor_age_seconds", "The age of the first message after the named cursor.");
  Family<Gauge>& cursor_margin = Gauges("cursor_margin_messages", "About how many messages are kept before it.");

  Family<Gauge>& state = Gauges("member_state", "1 for the state in which this node sees the member.");
  Family<Gauge>& lag = Gauges("member_lag_bytes", "How much of the longest known logs the member has yet to sync.");
  Family<Gauge>& reachable = Gauges("peer_reachable", "1 if this node and the member hear each other.");
  Family<Gauge>& round_trip = Gauges("peer_round_trip_seconds", "To the member and back, while it is in reach.");
  Family<Counter>& refusals = Counters("refusals_total", "Calls that this node has ended with an error.");
  Counter& refused_links = Counters("refused_links_total", "Peer links that this node has refused.").Add({});

  Gauge& memory = Gauges("memory_bytes", "The resident size of the process.").Add({});
  Gauge& memory_limit = Gauges("memory_limit_bytes", "The memory budget.").Add({});
  Gauge& waiting_calls = Gauges("waiting_calls", "Calls that wait their turn at the memory budget.").Add({});
  Counter& evictions = Counters("evictions_total", "Calls that were ended to keep within the memory budget.").Add({});
  Gauge& open_files = Gauges("open_files", "Open file descriptors.").Add({});
  Gauge& open_files_limit = Gauges("open_files_limit", "The most that the process may open.").Add({});
  Gauge& connections = Gauges("connections", "Connections to the client port.").Add({});
  Gauge& connections_limit = Gauges("connections_limit", "The most that the client port accepts.").Add({});
  Counter& refused_connections = Counters("refused_connections_total", "Clients for which there was no room.").Add({});
  Counter& dropped_log_lines = Counters("dropped_log_lines_total", "Lines that standard error did not take.").Add({});
  Gauge& certificate = Gauges("certificate_remaining_seconds", "Until its certificate or its CA expires.").Add({});
  Gauge& access_refused = Gauges("access_file_refused", "1 while a bad access file leaves an older in force.").Add({});

  PassingGauges of_cursors;
  PassingGauges of_members;
  PassingGauges of_round_trips;
  uint64_t leader_changes_seen = 0;
  uint64_t refused_connections_seen = 0;
  uint64_t dropped_log_lines_seen = 0;
  std::atomic<core::Instant> control_recorded_at = BootTime();
  std::atomic<core::Instant> replicate_recorded_at = BootTime();
  std::mutex mutex;
  absl::Status readiness = absl::UnavailableError("the node is starting");
};

HttpResponse Metrics::Series::Answer(const std::string& path) {
  if (path == "/metrics") return {.body = prometheus::TextSerializer().Serialize(registry->Collect())};
  if (path != "/livez" && path != "/readyz") return {"404 Not Found", "there are /metrics, /livez and /readyz\n"};
  const core::Instant long_ago = BootTime() - kSilenceThatIsAHang;
  if (control_recorded_at.load() < long_ago) return {kUnavailable, "the control lane hangs\n"};
  if (replicate_recorded_at.load() < long_ago) return {kUnavailable, "the replicate lane hangs\n"};
  const std::lock_guard lock(mutex);
  if (path == "/readyz" && !readiness.ok()) return {kUnavailable, absl::StrCat(readiness.message(), "\n")};
  return {.body = "ok\n"};
}

Metrics::Metrics(const core::Config& config) : series_(new Series{config}) {
  for (const absl::StatusCode code : kUsualRefusals) series_->Refusals(code);
  Record(Resources());
}

Metrics::~Metrics() = default;

absl::Status Metrics::Expose(const Address& address) {
  auto port = ServeHttp(address, [series = series_](const std::string& path) { return series->Answer(path); });
  if (!port.ok()) return port.status();
  port_ = *std::move(port);
  return absl::OkStatus();
}

void Metrics::ObserveBroadcast(uint64_t messages, core::Duration latency) {
  series_->broadcasts.Increment(static_cast<double>(messages));
  series_->broadcast_latency.Observe(Seconds(latency));
}

void Metrics::ObserveSync(std::chrono::nanoseconds latency) { series_->sync_latency.Observe(Seconds(latency)); }
void Metrics::CountDeliveries(uint64_t messages) { series_->deliveries.Increment(static_cast<double>(messages)); }
void Metrics::CountRefusal(absl::StatusCode code) { series_->Refusals(code).Increment(); }
void Metrics::CountRefusedLink() { series_->refused_links.Increment(); }
void Metrics::CountEviction() { series_->evictions.Increment(); }

void Metrics::Record(const core::EpochStatus& status) {
  Series& series = *series_;
  Set(series.epoch, status.epoch ? status.epoch->ts.value() : 0);
  Set(series.has_leader, status.epoch.has_value());
  Set(series.is_leader, status.epoch && status.epoch->leader == series.config.name());
  series.lease_left.Set(std::max(0.0, Seconds(status.lease_left)));
  Follow(series.leader_changes, series.leader_changes_seen, status.leader_changes);
  series.control_recorded_at = BootTime();
  Set(series.elections, status.elections);
  Set(series.watchers, status.watchers);
  Set(series.candidates, status.candidates);
  for (const auto& [name, round_trip] : status.round_trips) {
    series.of_round_trips.Show(series.round_trip, {{"member", name}}, Seconds(round_trip));
  }
  series.of_round_trips.RemoveTheRest();
}

void Metrics::Record(const core::BroadcastStatus& status, size_t open_streams, size_t waiting_calls) {
  Series& series = *series_;
  series.replicate_recorded_at = BootTime();
  {
    const std::lock_guard lock(series.mutex);
    series.readiness = status.ready;
  }
  Set(series.waiting_calls, waiting_calls);
  const core::MemberStatus& own = status.members[status.self];
  Set(series.ready, status.ready.ok());
  Set(series.publishers, status.publishers);
  Set(series.subscribers, status.subscribers);
  Set(series.streams, open_streams);
  Set(series.origins, status.origins);
  Set(series.kept, own.kept_bytes);
  Set(series.disk_free, own.disk_free_bytes);
  Set(series.order_has_leader, static_cast<bool>(status.order.leader));
  Set(series.order_is_leader, status.order.leader == status.self);
  Set(series.order_epoch, status.order.ts.value());
  Set(series.order_index, status.order.index.value());
  Set(series.unordered, status.order.unordered_bytes);
  Set(series.fences, status.order.fences);
  Set(series.named_cursors, status.order.named_cursors);
  for (const core::Slot slot : status.configuration.everyone()) {
    const std::string& name = status.configuration[slot].name;
    const core::MemberStatus& member = status.members[slot];
    for (const auto& [state, word] : kStateNames) {
      series.of_members.Show(series.state, {{"member", name}, {"state", word}}, member.state == state ? 1 : 0);
    }
    const double lag = member.lag_unknown ? std::nan("") : static_cast<double>(member.lag_bytes);
    series.of_members.Show(series.lag, {{"member", name}}, lag);
    if (slot == status.self) continue;
    series.of_members.Show(series.reachable, {{"member", name}}, own.reaches.contains(slot) ? 1 : 0);
  }
  series.of_members.RemoveTheRest();
}

void Metrics::Record(std::vector<core::CursorInfo> cursors) {
  Series& series = *series_;
  const auto is_passed = [](const core::CursorInfo& each) { return each.lag > 0 && each.margin < 0; };
  Set(series.passed_cursors, std::ranges::count_if(cursors, is_passed));
  KeepTheMostUrgent(cursors);
  for (const core::CursorInfo& cursor : cursors) {
    const prometheus::Labels labels = {{"name", absl::Utf8SafeCHexEscape(cursor.name)}};
    series.of_cursors.Show(series.cursor_lag, labels, static_cast<double>(cursor.lag));
    series.of_cursors.Show(series.cursor_age, labels, Seconds(cursor.behind));
    series.of_cursors.Show(series.cursor_margin, labels, static_cast<double>(cursor.margin));
  }
  series.of_cursors.RemoveTheRest();
}

void Metrics::Record(const Resources& resources) {
  Series& series = *series_;
  Set(series.memory, resources.memory_bytes);
  Set(series.memory_limit, resources.memory_limit_bytes);
  Set(series.key_index, resources.key_index_bytes);
  Set(series.open_files, resources.open_files);
  Set(series.open_files_limit, resources.open_files_limit);
  Set(series.connections, resources.connections);
  Set(series.connections_limit, resources.connections_limit);
  Follow(series.refused_connections, series.refused_connections_seen, resources.refused_connections);
  Follow(series.dropped_log_lines, series.dropped_log_lines_seen, resources.dropped_log_lines);
  series.certificate.Set(absl::ToDoubleSeconds(resources.certificate_left));
  Set(series.access_refused, resources.access_file_refused);
}

}  // namespace epochcast::service
