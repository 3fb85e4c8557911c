#pragma once

#include "core/storage/key_value.h"

namespace epochcast::core {

// Makes a stale store start as a learner under a new store id. It keeps its timestamps, and its messages but for
// those of its own that it has not yet delivered.
Write ForgetIdentity(const KeyValueReader& store);

}  // namespace epochcast::core
