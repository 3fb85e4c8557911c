#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include "core/membership/membership.h"

namespace epochcast::core {

// The time of day as the members see it together, so that one wrong clock among three or more changes nothing.
class ClusterClock {
 public:
  // A majority of the clocks are at or past `earliest`, and a majority at or before `latest`. An age is safe to act on
  // if it runs from a `latest` to an `earliest`.
  struct Reading {
    int64_t earliest = 0;
    int64_t latest = 0;
  };

  ClusterClock(const Config& config, const Membership& membership) : config_(config), membership_(membership) {}

  void OnReport(Slot peer, int64_t wall_micros, Instant now) {
    offsets_[peer] = std::clamp<int64_t>(wall_micros, 0, kFar) - now.time_since_epoch().count();
  }

  // Nothing while this node hears no majority.
  std::optional<Reading> Read(Moment moment) const {
    const SlotSet heard = membership_.current() | SlotSet::Of(config_.self);
    const Quorum quorum = config_.quorum();
    if (!quorum.IsMajority(heard)) return std::nullopt;
    const auto time_of = [&](Slot member) {
      return member == config_.self ? moment.wall_micros : moment.now.time_since_epoch().count() + offsets_[member];
    };
    return Reading{quorum.Reached(heard, -2 * kFar, time_of),
                   -quorum.Reached(heard, -2 * kFar, [&](Slot member) { return -time_of(member); })};
  }

 private:
  static constexpr int64_t kFar = std::numeric_limits<int64_t>::max() / 4;

  const Config& config_;
  const Membership& membership_;
  BySlot<int64_t> offsets_;  // From this node's monotonic clock.
};

}  // namespace epochcast::core
