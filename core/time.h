#pragma once

#include <chrono>
#include <cstdint>

namespace epochcast::core {

using Duration = std::chrono::microseconds;

// A reading of the monotonic clock that counts suspended time. The core never reads it: time is an input.
using Instant = std::chrono::time_point<struct BootClock, Duration>;

inline constexpr Instant kNever = Instant::max();
inline constexpr Instant kLongAgo = Instant(Duration::min() / 2);

struct Moment {
  Instant now;
  // Since 1970. It may jump, so only retention and the timestamps after a loss of data use it.
  int64_t wall_micros = 0;
};

// The longest span on one clock that is sure to end before `span` has passed on another. Rates differ by under 2%.
constexpr Duration LessDrift(Duration span) { return span - span / 50; }

}  // namespace epochcast::core
