#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "core/limits.h"
#include "core/time.h"

namespace epochcast::service {

inline constexpr uint64_t kDefaultMemory = 512 * core::kMiB;
inline constexpr uint64_t kLeastMemory = 384 * core::kMiB;

// How --memory is spent. The store and the cores have bounds of their own, which come to about 200 MiB. Requests and
// responses have a pool each. What is left is for what cannot be counted beforehand: gRPC's connections and calls, and
// requests that arrive on streams that were idle. For those the budget watches the size of the process.
class MemoryBudget {
 public:
  explicit MemoryBudget(uint64_t limit);
  MemoryBudget(const MemoryBudget&) = delete;
  ~MemoryBudget();

  uint64_t limit() const { return limit_; }
  size_t pool_bytes() const { return limit_ / 32 * 3; }
  // What a client may send on a stream before the node has room for it.
  size_t window_bytes() const;

  uint64_t Resident() const;
  // Returns how much of what clients hold must go now, from 0 to 1. For one thread.
  double Measure(core::Instant now);
  // How much of its capacity a pool may use, by the latest measure. For the same thread.
  double room() const;
  // The latest measure left no room for more streams or connections. Any thread may ask.
  bool exhausted() const { return exhausted_; }

 private:
  const uint64_t limit_;
  const int statm_;
  std::atomic<bool> exhausted_ = false;
  core::Instant next_release_ = core::kLongAgo;
  uint64_t resident_at_verdict_ = 0;
};

// Gives freed memory back to the system, which the allocator does not do by itself.
void ReleaseFreedMemory();

}  // namespace epochcast::service
