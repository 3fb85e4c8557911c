#pragma once

#include <cstdint>

#include "tests/sim/world/disk.h"

namespace epochcast::sim {

// The store that `restore` makes from a backup of `store`.
Records Restore(const Records& store, uint64_t backup_id = 7);
// The same for a backup from the directory of a stopped node.
Records RestoreFromStopped(Records store, uint64_t backup_id = 7);

}  // namespace epochcast::sim
