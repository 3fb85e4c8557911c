#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>

#include "absl/strings/str_format.h"
#include "cli/latency_histogram.h"

namespace epochcast::load {

using Clock = std::chrono::steady_clock;

inline double Seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

// Times messages in laps, the same way for every system. Any thread may use it.
class Meter {
 public:
  // Counts a message that has just completed, and returns the time.
  Clock::time_point Record(Clock::time_point sent) {
    const std::lock_guard lock(mutex_);
    const Clock::time_point now = Clock::now();
    nanoseconds_.Record(std::chrono::nanoseconds(now - sent).count());
    longest_wait_ = std::max(longest_wait_, now - sent);
    longest_stall_ = std::max(longest_stall_, now - latest_);
    latest_ = now;
    return now;
  }

  // Ends a lap, and returns its figures as JSON fields. A stall counts in full in the lap in which it ends.
  std::string Lap() {
    const std::lock_guard lock(mutex_);
    const Clock::time_point now = Clock::now();
    std::string fields =
        absl::StrFormat(R"("seconds":%.6f,"messages":%d,"p50_us":%.1f,"p99_us":%.1f,"longest_stall_ms":%.3f)",
                        Seconds(now - lap_start_), nanoseconds_.count(), Microseconds(0.5), Microseconds(0.99),
                        Seconds(std::max(longest_stall_, now - latest_)) * 1e3);
    absl::StrAppendFormat(&fields, R"(,"longest_wait_ms":%.3f)", Seconds(longest_wait_) * 1e3);
    lap_start_ = now;
    nanoseconds_ = {};
    longest_stall_ = longest_wait_ = {};
    return fields;
  }

 private:
  double Microseconds(double fraction) const { return static_cast<double>(nanoseconds_.Percentile(fraction)) / 1e3; }

  std::mutex mutex_;
  cli::LatencyHistogram nanoseconds_;
  Clock::time_point lap_start_ = Clock::now();
  Clock::time_point latest_ = lap_start_;
  Clock::duration longest_stall_{};
  Clock::duration longest_wait_{};
};

}  // namespace epochcast::load
