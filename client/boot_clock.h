#pragma once

#include <time.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "absl/time/time.h"

namespace epochcast::client {

// The monotonic clock that counts suspended time, with the boot as its epoch. Setting the date does not move it.
inline absl::Time BootTime() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return absl::TimeFromTimespec(now);
}

// Waits until `ready()` or the BootTime `deadline`, and returns `ready()`.
template <typename Predicate>
bool WaitUntil(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, absl::Time deadline,
               Predicate ready) {
  while (!ready()) {
    const absl::Duration left = deadline - BootTime();
    if (left <= absl::ZeroDuration()) return false;
    changed.wait_for(lock, absl::ToChronoNanoseconds(std::min(left, absl::Hours(1))));
  }
  return true;
}

}  // namespace epochcast::client
