#pragma once

#include <chrono>
#include <ctime>

#include "core/time.h"

namespace epochcast::service {

inline core::Duration ReadClock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return std::chrono::seconds(now.tv_sec) + core::Duration(now.tv_nsec / 1000);
}

// Counts suspended time, and ignores changes of the date.
inline core::Instant BootTime() { return core::Instant(ReadClock(CLOCK_BOOTTIME)); }

}  // namespace epochcast::service
