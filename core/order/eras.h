#pragma once

#include <cstdint>
#include <optional>

#include "core/broadcast/replication/catch_up.h"
#include "core/broadcast/replication/cluster_clock.h"
#include "core/order/order_log.h"
#include "core/order/reports.h"

namespace epochcast::core {

// Publishers and keys must be forgotten at one place in the order, or a copy would be a message on one node and a
// duplicate on another. So the order is divided into *eras*, of about an hour while anything is being dropped. A batch
// names the era in which it was sealed, and the eras that its origin had forgotten by then.

// A batch that is ordered this many eras late is stale, and has no effect.
inline constexpr uint64_t kErasUntilStale = 3;

// Whether a batch that is not yet ordered could turn out stale, once era `horizon` has begun. An era begins only when
// the order has all that was committed in the one before, so a batch that was committed without this doubt is safe.
inline bool MayTurnStale(uint64_t era, uint64_t horizon) { return era + kErasUntilStale - 1 <= horizon; }

// Decides, on the leader, when an era begins and which are forgotten.
class Eras {
 public:
  Eras(const Config& config, const Membership& membership, const ClusterClock& clock, const OrderReports& reports,
       const OrderLog& log, CatchUpRounds& rounds)
      : config_(config), membership_(membership), clock_(clock), reports_(reports), log_(log), rounds_(rounds) {}

  // Whether an era can begin as soon as the log has no tail. This node keeps no message through `floor`.
  bool Due(Index floor, Moment moment);
  internal::OrderEntry Begin();
  void Abandon() {
    round_.reset();
    absent_since_ = {};
  }

 private:
  std::optional<internal::OrderEntry> Plan(Index floor, Moment moment);
  Index FloorOfTheAbsent(Duration memory, ClusterClock::Reading time);

  const Config& config_;
  const Membership& membership_;
  const ClusterClock& clock_;
  const OrderReports& reports_;
  const OrderLog& log_;
  CatchUpRounds& rounds_;

  BySlot<std::optional<int64_t>> absent_since_;  // In the cluster's time.
  Instant next_look_ = kLongAgo;
  CatchUpRounds::Ticket round_;
  internal::OrderEntry planned_;  // While there is a round.
};

}  // namespace epochcast::core
