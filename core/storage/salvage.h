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
  uint64_t without_dependencies = 0;  // Messages that follow one which this node lacks.
  uint64_t without_verdict = 0;       // Fenced ones that it holds no entry for.
};

// A stopped node cannot wait for the order, and acknowledgements run ahead of what it has recorded. So this goes on as
// if the node were a majority: its accepted entries are decided, and each batch that has its dependencies is settled,
// for the restored cluster to order.
Salvage SalvageFrom(const KeyValueReader& store);

}  // namespace epochcast::core
