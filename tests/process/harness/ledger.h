#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace epochcast::process {

// What a candidate process believes, in memory that it shares with the test, so that kill -9 loses none of it.
struct Ledger {
  struct Term {
    std::atomic<uint64_t> token;
    // The lease was valid before `from` was read, and after `until` was.
    std::atomic<std::chrono::nanoseconds> from;
    std::atomic<std::chrono::nanoseconds> until;
    std::atomic<bool> told_of_loss;
  };

  std::atomic<bool> campaigns;
  std::atomic<int64_t> wall_clock_seconds;
  std::atomic<uint32_t> term_count;
  std::array<Term, 1 << 16> terms;
};

}  // namespace epochcast::process
