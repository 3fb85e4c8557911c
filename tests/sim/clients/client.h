#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "client/logic/failover.h"
#include "tests/sim/clients/ledger.h"
#include "tests/sim/world/cluster.h"

namespace epochcast::sim {

// A user's process, with a clock of its own. It stays alive as long as its world runs.
class Client {
 public:
  struct Setup {
    Cluster& cluster;
    Ledger& ledger;
    std::string name;
    SlotSet endpoints;
  };

  Client(const Client&) = delete;
  virtual ~Client() = default;

  const std::string& name() const { return name_; }
  Process& process() { return process_; }

 protected:
  explicit Client(Setup setup)
      : cluster_(setup.cluster),
        world_(setup.cluster.world()),
        ledger_(setup.ledger),
        name_(std::move(setup.name)),
        process_(world_),
        clock_(world_.random(), /*drifts=*/true),
        timer_(world_, [this] { process_.Run([this] { Advance(); }); }) {
    for (const Slot slot : setup.endpoints) endpoints_.push_back(slot);
  }

  // Does what is due. It runs at the time that WakeAt named last.
  virtual void Advance() = 0;
  void WakeAt(absl::Time time) { timer_.Set(When(time)); }

  absl::Time Now() const { return absl::FromUnixMicros(clock_.Read(world_.now()).count()); }
  Time When(absl::Time time) const {
    if (time == absl::InfiniteFuture()) return Time::max();
    return time <= Now() ? world_.now() : clock_.When(Duration(absl::ToUnixMicros(time + absl::Nanoseconds(999))));
  }

  // It starts at any endpoint.
  client::Failover NewFailover(absl::Duration timeout) {
    std::vector<std::string> names;
    names.reserve(endpoints_.size());
    for (const Slot slot : endpoints_) names.push_back(cluster_[slot].name());
    return {std::move(names), world_.random().Below(endpoints_.size()), timeout, Now()};
  }
  Node& NodeOf(const client::Failover& failover) const { return cluster_[endpoints_[failover.endpoint()]]; }

  // Replaces `call`. From then on nothing of the old one reaches the client, even if it waited out a pause.
  template <class Core, class Handle>
  void Open(Lane<Core>& lane, std::shared_ptr<Call<Core>>& call, typename Core::Request request, Handle handle) {
    Drop(call);
    call = lane.Open(std::move(request), [this, handle, stream = streams_](typename Core::Indication& indication) {
      process_.Run([this, handle, stream, indication = std::move(indication)] {
        if (stream == streams_) handle(indication);
      });
    });
  }
  template <class Core>
  void Drop(std::shared_ptr<Call<Core>>& call) {
    ++streams_;
    if (call) std::exchange(call, nullptr)->Abandon();
  }

  Cluster& cluster_;
  World& world_;
  Ledger& ledger_;

 private:
  std::string name_;
  std::vector<Slot> endpoints_;
  Process process_;
  Clock clock_;
  Timer timer_;
  uint64_t streams_ = 0;
};

}  // namespace epochcast::sim
