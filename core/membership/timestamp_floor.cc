#include "core/membership/timestamp_floor.h"

#include <algorithm>

namespace epochcast::core {
namespace {

// About three years of microseconds: more than a cluster uses up, and little enough to leave tokens below 2^53.
constexpr uint64_t kClockPartsPerLeap = 16;
// For clocks that stand at 1970.
constexpr uint64_t kShortestLeap = uint64_t{1} << 40;

}  // namespace

TimestampFloor FloorAfterLoss(EpochTs highest, uint64_t clock_lead_micros, std::vector<int64_t> clocks) {
  std::ranges::sort(clocks);
  const uint64_t latest = std::max<int64_t>(clocks.back(), 0);
  const uint64_t median = std::max<int64_t>(clocks[(clocks.size() - 1) / 2], 0);
  uint64_t ts = latest + clock_lead_micros;
  // Then most clocks were ahead at an earlier recovery, or all are behind now. The leap grows with the time, so that
  // restoring the same backup again starts higher again.
  if (ts <= highest.value()) ts = highest.value() + kShortestLeap + latest / kClockPartsPerLeap;
  return {EpochTs(ts), ts - median};
}

}  // namespace epochcast::core
