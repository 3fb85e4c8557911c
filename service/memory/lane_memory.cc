#include "service/memory/lane_memory.h"

#include "service/clock.h"

namespace epochcast::service {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPatience(500);
// Its client cannot resume, and may be waiting for its own disk.
constexpr milliseconds kPatienceWithBackups(2000);
constexpr milliseconds kGuardPeriod(250);
constexpr milliseconds kGuardPeriodInACrowd(15);
constexpr size_t kRememberedConnections = 8192;

}  // namespace

LaneMemory::LaneMemory(MemoryBudget& budget, EventLoop& loop)
    : requests(*this, budget.pool_bytes(), kPatience),
      responses(*this, budget.pool_bytes(), kPatience),
      backups(*this, budget.pool_bytes() / 2, kPatienceWithBackups),
      budget_(budget),
      loop_(loop) {}

void LaneMemory::Guard() {
  const double share = budget_.Measure(BootTime());
  if (share > 0 && !requests.Shed(share) && !backups.Shed(share)) responses.Shed(share);
  for (MemoryPool* pool : {&requests, &responses, &backups}) pool->ShrinkTo(budget_.room());
  const bool crowded = budget_.exhausted() || requests.crowded() || responses.crowded();
  loop_.After(crowded ? kGuardPeriodInACrowd : kGuardPeriod, [this] { Guard(); });
}

MemoryPool::Line LaneMemory::LineOf(const std::string& connection) const {
  return light_connections_.contains(connection) ? MemoryPool::Line::kLight : MemoryPool::Line::kUntried;
}

void LaneMemory::NoteRequest(const std::string& connection, size_t bytes) {
  if (bytes >= MemoryPool::kLightBytes) {
    light_connections_.erase(connection);
    return;
  }
  if (light_connections_.size() >= kRememberedConnections) light_connections_.clear();
  light_connections_.insert(connection);
}

core::Instant LaneMemory::Now() { return BootTime(); }

void LaneMemory::ReviewAfter(core::Duration delay) {
  loop_.After(delay, [this] {
    for (MemoryPool* pool : {&requests, &responses, &backups}) pool->Review();
  });
}

}  // namespace epochcast::service
