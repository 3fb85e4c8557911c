#include "service/memory/budget.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/base/config.h"

namespace epochcast::service {
namespace {

constexpr core::Duration kReleasePeriod = std::chrono::milliseconds(100);
constexpr uint64_t kGrowthThatCounts = 8 * core::kMiB;

#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
constexpr bool kSizeIsTheNodesOwn = false;
#else
constexpr bool kSizeIsTheNodesOwn = true;
#endif

// Calls end above this size. The rest is for what arrives between two measures, and for the kernel's socket buffers.
uint64_t MarkOf(uint64_t limit) { return limit / 16 * 13; }

}  // namespace

MemoryBudget::MemoryBudget(uint64_t limit) : limit_(limit), statm_(open("/proc/self/statm", O_RDONLY | O_CLOEXEC)) {
  // By itself glibc raises these until each thread's heap may keep 64 MiB that nothing gives back.
  mallopt(M_MMAP_THRESHOLD, 8 * core::kMiB);
  mallopt(M_TRIM_THRESHOLD, 12 * core::kMiB);
}

MemoryBudget::~MemoryBudget() { close(statm_); }

size_t MemoryBudget::window_bytes() const { return std::min<uint64_t>(limit_ / 8192, core::kMiB); }

uint64_t MemoryBudget::Resident() const {
  // The second number in the file, in pages.
  std::array<char, 128> text{};
  if (pread(statm_, text.data(), text.size() - 1, 0) <= 0) return 0;
  char* rest = nullptr;
  std::strtoull(text.data(), &rest, 10);
  return std::strtoull(rest, nullptr, 10) * sysconf(_SC_PAGESIZE);
}

double MemoryBudget::Measure(core::Instant now) {
  const uint64_t mark = MarkOf(limit_);
  const uint64_t margin = limit_ - mark;
  uint64_t resident = kSizeIsTheNodesOwn ? Resident() : 0;
  if (resident > mark) {
    if (now >= next_release_) {
      ReleaseFreedMemory();
      next_release_ = now + kReleasePeriod;
      resident = Resident();
    } else if (resident < resident_at_verdict_ + kGrowthThatCounts) {
      return 0;
    }
  }
  resident_at_verdict_ = resident;
  exhausted_ = resident > mark + margin / 3;
  if (resident <= mark) return 0;
  return std::clamp(3 * static_cast<double>(resident - mark) / static_cast<double>(margin), 0.125, 1.0);
}

double MemoryBudget::room() const {
  const double left = static_cast<double>(MarkOf(limit_)) - static_cast<double>(resident_at_verdict_);
  return std::clamp(left / static_cast<double>(2 * pool_bytes()), 0.2, 1.0);
}

void ReleaseFreedMemory() { malloc_trim(0); }

}  // namespace epochcast::service
