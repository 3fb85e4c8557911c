#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "core/configuration.h"
#include "core/ids.h"
#include "core/order/entry.h"

namespace epochcast::core {

struct MemberStatus {
  enum class State { kUnheard, kFounding, kLearner, kVoter, kStalled, kFull };

  State state = State::kUnheard;
  SlotSet reaches;
  uint64_t lag_bytes = 0;
  uint64_t kept_bytes = 0;
  uint64_t disk_free_bytes = 0;
  bool lag_unknown = false;
};

struct OrderStatus {
  Slot leader;  // Or 0.
  EpochTs ts;
  Index index;  // Of the last message.
  uint64_t unordered_bytes = 0;
  size_t fences = 0;
  size_t named_cursors = 0;
};

struct BroadcastStatus {
  absl::Status ready;  // What a broadcast would be refused with, or else what Readiness objects to.
  // With the addresses that this node dials. A node that was removed has only itself.
  Configuration configuration;
  Slot self;
  BySlot<MemberStatus> members;
  size_t origins = 0;
  size_t publishers = 0;
  size_t subscribers = 0;
  OrderStatus order;
};

}  // namespace epochcast::core
