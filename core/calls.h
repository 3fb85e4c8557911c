#pragma once

#include "absl/status/status.h"

namespace epochcast::core {

// A request for a call that the core does not know, such as one that it has just ended, is ignored.

// The client is gone. Nothing more is indicated for its call.
struct Close {};

// The last indication of a call.
struct Ended {
  absl::Status status;
};

}  // namespace epochcast::core
