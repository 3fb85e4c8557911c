#pragma once

#include <cstdint>
#include <string>

#include "spdlog/common.h"

namespace epochcast::service {

// From now on, spdlog and all that libraries print to `stderr` go through a queue, which a thread of its own writes to
// standard error. So nothing waits for a full pipe or a slow disk. Lines that do not fit in the queue are dropped.
// A flush, an exit and an abort wait up to a second for the queue. Call it once, before any other thread exists.
void StartLogging(const std::string& name, spdlog::level::level_enum level);

uint64_t DroppedLogLines();

}  // namespace epochcast::service
