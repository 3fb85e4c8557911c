#pragma once

#include <algorithm>
#include <cstdint>

#include "core/time.h"

namespace epochcast::core {

// Tells whether this node keeps up: whether it soon settles as much as its peers had. Under load it is never level.
class Pace {
 public:
  explicit Pace(Duration patience) : patience_(patience) {}

  // Both are sizes from the very start. `peers` is the highest among those that are heard.
  void Step(uint64_t own, uint64_t peers, Instant now) {
    target_ = std::min(target_, peers);
    const bool in_time = now < target_set_at_ + patience_;
    if (own >= peers) {
      level_with_ = now;
    } else if (own >= target_ && in_time) {
      level_with_ = target_set_at_;
    }
    keeps_up_ = own >= peers || (in_time && (keeps_up_ || own >= target_));
    if (own < target_) return;
    target_ = peers;
    target_set_at_ = now;
  }

  bool keeps_up() const { return keeps_up_; }
  // The latest time of which this node, while keeping up, has come to hold all that its peers had.
  Instant level_with() const { return level_with_; }

 private:
  const Duration patience_;
  uint64_t target_ = 0;
  Instant target_set_at_ = kLongAgo;
  Instant level_with_ = kLongAgo;
  bool keeps_up_ = false;
};

}  // namespace epochcast::core
