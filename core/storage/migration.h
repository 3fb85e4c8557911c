#pragma once

#include <cstdint>

#include "core/configuration.h"
#include "core/storage/key_value.h"

namespace epochcast::core {

// Makes a store of format 1 one of format 2, when it is applied together with the new label. No message is touched.
Write MigrateFromFormat1(const KeyValueReader& store, const Configuration& members, Slot self, int64_t wall_micros);

}  // namespace epochcast::core
