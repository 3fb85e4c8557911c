#pragma once

#include <cstdint>
#include <string_view>

#include "core/storage/key_value.h"

namespace epochcast::core {

// The key that tells a restore to keep all that is settled, and not only what is ordered. It sorts before every other.
inline constexpr std::string_view kSalvagedKey = "/salvaged";

// What makes a copy of a stopped node's store fit for a backup.
struct Salvage {
  Write write;
  uint64_t left_out = 0;  // Messages that the node holds, and a restore will not.
};

// A stopped node cannot wait for the order, and acknowledgements run ahead of what it has recorded. So beyond its
// decided entries this settles each unfenced batch whose dependencies are settled too, for the restored cluster to
// order.
Salvage SalvageFrom(const KeyValueReader& store);

}  // namespace epochcast::core
