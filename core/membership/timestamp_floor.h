#pragma once

#include <cstdint>
#include <vector>

#include "core/ids.h"

namespace epochcast::core {

// After a loss of data, nobody knows the latest tokens. But they rise more slowly than the time in microseconds, so
// they are below the time plus the lead that earlier recoveries gave them.
struct TimestampFloor {
  EpochTs ts;
  uint64_t clock_lead_micros = 0;
};

// A floor above every lost timestamp, if one of the members' `clocks` is right, and the lead from then on.
// `highest` is the highest timestamp that survived.
TimestampFloor FloorAfterLoss(EpochTs highest, uint64_t clock_lead_micros, std::vector<int64_t> clocks);

}  // namespace epochcast::core
