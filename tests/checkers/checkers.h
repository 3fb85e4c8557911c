#pragma once

#include "absl/status/status.h"
#include "tests/checkers/history.h"

// Each returns the first violation that it finds, in words that begin with the guarantee, such as "B4: ...".
namespace epochcast::checkers {

// B1 to B5, and then CheckOrder. Time is about readers x (messages + deliveries).
absl::Status Check(const BroadcastHistory& history);
// B7 to B9.
absl::Status CheckOrder(const BroadcastHistory& history);

// E1 to E3.
absl::Status Check(const EpochHistory& history);

}  // namespace epochcast::checkers
