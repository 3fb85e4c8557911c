#pragma once

#include <array>
#include <optional>

#include "core/epoch/epoch_change.h"
#include "core/membership/membership.h"
#include "core/order/reports.h"

namespace epochcast::core {

// Chooses whom this node trusts to lead the order. Safety comes from the timestamps alone, so it can suspect a leader
// early: a wrong suspicion costs only a change of epoch.
class LeaderDetector {
 public:
  LeaderDetector(const Config& config, const Membership& membership, const OrderReports& reports)
      : config_(config), membership_(membership), reports_(reports) {}

  void OnHeard(Slot peer, Instant now) { heard_at_[peer] = now; }
  void OnLinkDown(Slot peer) { heard_at_[peer].reset(); }

  // Returns whom to trust, or 0. `keeps_up` says that this node takes payloads about as fast as its peers.
  Slot Step(const EpochChange& epoch, bool keeps_up, Instant now, NodeEffects& out);

  // OrderReport in order.proto explains these two.
  internal::Fitness fitness() const { return fitness_; }
  EpochTs sighted_ts() const { return sighted_ts_; }

 private:
  void BackOff(EpochTs promise, Instant now);
  void Survey(bool keeps_up, Instant now, NodeEffects& out);
  EpochTs HighestOffer(internal::Fitness fitness) const;
  Slot Choose(const EpochChange& epoch) const;

  const Config& config_;
  const Membership& membership_;
  const OrderReports& reports_;
  BySlot<std::optional<Instant>> heard_at_;

  SlotSet live_;
  internal::Fitness fitness_ = internal::FITNESS_UNSPECIFIED;
  EpochTs sighted_ts_;

  Duration patience_{};
  EpochTs promise_;
  std::array<Instant, 3> changed_at_{kLongAgo, kLongAgo, kLongAgo};  // The latest changes of epoch, oldest first.
};

}  // namespace epochcast::core
