#pragma once

#include <cstdint>
#include <string>

#include "core/broadcast/calls.h"
#include "core/broadcast/logs/floor.h"

namespace epochcast::core {

// A named cursor, and how far it is from the end of the order and from the floor. It reads a few entries at most.
CursorInfo Describe(std::string name, const internal::CursorRow& row, const DecidedLog& decided, const Floor& floor,
                    int64_t wall_micros);

}  // namespace epochcast::core
