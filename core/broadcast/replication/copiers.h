#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "core/membership/membership.h"
#include "core/order/order.h"
#include "epochcast/internal/replicate.pb.h"

namespace epochcast::core {

// Keeps this node from erasing past a peer that is copying from it, which would otherwise start over for ever.
class Copiers {
 public:
  Copiers(const Config& config, const Membership& membership, const Order& order)
      : config_(config), membership_(membership), order_(order) {}

  // Call it once the order has that message's report.
  void OnMessage(Slot from, const internal::Replication& message, Instant now);
  // Where the furthest behind of the peers stands that are moving, and that this node can still supply.
  std::optional<Index> KeepAfter(Instant now) const;

 private:
  struct Copier {
    std::tuple<uint64_t, uint64_t, std::string> progress;  // In the order, the logs and a snapshot.
    Instant moved_at = kLongAgo;
    Instant asked_at = kLongAgo;  // For a snapshot.
  };

  const Config& config_;
  const Membership& membership_;
  const Order& order_;
  BySlot<Copier> copiers_;
};

}  // namespace epochcast::core
