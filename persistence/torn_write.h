#pragma once

#include <filesystem>

#include "absl/status/status.h"

namespace epochcast::persistence {

// A loss of power can leave any sectors of the last, unsynced write as zeros, which RocksDB takes for damage. This cuts
// such a write off the write-ahead log and the MANIFEST of a store that is not open. Each write is synced before the
// next begins, so zeros with a later write after them are DATA_LOSS. All other damage is left for RocksDB to find.
// `files` is the store, or a copy of it.
absl::Status DropTornWrites(const std::filesystem::path& files, const std::filesystem::path& store);

}  // namespace epochcast::persistence
