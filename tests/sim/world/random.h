#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>

#include "core/ids.h"
#include "core/time.h"

namespace epochcast::sim {

// SplitMix64. The standard distributions differ between libraries, and a seed must not.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Next() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
  }

  uint64_t Below(uint64_t bound) { return Next() % bound; }
  bool Chance(double probability) {
    return probability > 0 && static_cast<double>(Next() >> 11) * 0x1p-53 < probability;
  }

  // Both ends are included.
  int64_t Between(int64_t low, int64_t high) { return low + static_cast<int64_t>(Below(high - low + 1)); }
  core::Duration Between(core::Duration low, core::Duration high) {
    return core::Duration(Between(low.count(), high.count()));
  }

  // Each order of magnitude is about as likely as any other. `low` is positive.
  core::Duration Spread(core::Duration low, core::Duration high) {
    const core::Duration cap = high / (int64_t{1} << Below(std::bit_width(static_cast<uint64_t>(high / low))));
    return Between(std::max(low, cap / 2), cap);
  }

  template <class T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }
  template <class Range>
  auto& Pick(Range& range) {
    return *std::next(range.begin(), static_cast<int64_t>(Below(range.size())));
  }
  core::Slot Member(core::SlotSet slots) {
    auto member = slots.begin();
    for (uint64_t skipped = Below(slots.size()); skipped > 0; --skipped) ++member;
    return *member;
  }

 private:
  uint64_t state_;
};

}  // namespace epochcast::sim
