#include "service/metrics.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "prometheus/counter.h"
#include "prometheus/exposer.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"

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

double Seconds(std::chrono::nanoseconds span) { return std::chrono::duration<double>(span).count(); }

void Set(Gauge& gauge, uint64_t value) { gauge.Set(static_cast<double>(value)); }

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

  const core::Config config;
  const std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();

  Gauge& ready = Gauges("ready", "1 if this node can take a broadcast.").Add({});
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
  Gauge& disk_free = Gauges("disk_free_bytes", "Free space on the disk of the data directory.").Add({});

  Family<Gauge>& state = Gauges("member_state", "1 for the state in which this node sees the member.");
  Family<Gauge>& lag = Gauges("member_lag_bytes", "How much of the longest known logs the member has yet to sync.");
  Family<Gauge>& reachable = Gauges("peer_reachable", "1 if this node and the member hear each other.");
  Family<Counter>& refusals = Counters("refusals_total", "Calls that this node has ended with an error.");
  Counter& refused_links = Counters("refused_links_total", "Peer links that this node has refused.").Add({});

  uint64_t leader_changes_seen = 0;
};

Metrics::Metrics(const core::Config& config) : series_(new Series{config}) {
  for (const absl::StatusCode code : kUsualRefusals) series_->Refusals(code);
}

Metrics::~Metrics() = default;

absl::Status Metrics::Expose(const Address& address) {
  try {
    // Stopping it takes up to two seconds, so it ends with the process. It holds the registry weakly.
    (new prometheus::Exposer(address.ToString()))->RegisterCollectable(series_->registry);
  } catch (const std::exception&) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", address.ToString(), " for metrics"));
  }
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

void Metrics::Record(const core::EpochStatus& status) {
  Series& series = *series_;
  Set(series.epoch, status.epoch ? status.epoch->ts.value() : 0);
  Set(series.has_leader, status.epoch.has_value());
  Set(series.is_leader, status.epoch && status.epoch->leader == series.config.self);
  series.lease_left.Set(std::max(0.0, Seconds(status.lease_left)));
  // The core counts from 0 again when the node restarts as a learner.
  const uint64_t before =
      std::min(std::exchange(series.leader_changes_seen, status.leader_changes), status.leader_changes);
  series.leader_changes.Increment(static_cast<double>(status.leader_changes - before));
  Set(series.elections, status.elections);
  Set(series.watchers, status.watchers);
  Set(series.candidates, status.candidates);
}

void Metrics::Record(const core::BroadcastStatus& status, size_t open_streams) {
  Series& series = *series_;
  const core::MemberStatus& own = status.members[series.config.self];
  Set(series.ready, status.ready.ok());
  Set(series.publishers, status.publishers);
  Set(series.subscribers, status.subscribers);
  Set(series.streams, open_streams);
  Set(series.origins, status.origins);
  Set(series.kept, own.kept_bytes);
  Set(series.disk_free, own.disk_free_bytes);
  for (const core::Slot slot : series.config.everyone()) {
    const std::string& name = series.config.NameOf(slot);
    const core::MemberStatus& member = status.members[slot];
    for (const auto& [state, word] : kStateNames) {
      Set(series.state.Add({{"member", name}, {"state", word}}), member.state == state);
    }
    Set(series.lag.Add({{"member", name}}), member.lag_bytes);
    if (slot != series.config.self) Set(series.reachable.Add({{"member", name}}), own.reaches.contains(slot));
  }
}

}  // namespace epochcast::service
