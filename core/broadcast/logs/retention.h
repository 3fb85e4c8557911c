#pragma once

#include <cstdint>
#include <optional>

#include "core/broadcast/logs/floor.h"
#include "core/broadcast/replication/cluster_clock.h"
#include "core/effects.h"

namespace epochcast::core {

// Raises the floor to keep a node within its limits of size and age. It notes now and then where the order ends, as a
// *checkpoint*, and moves the floor to each one that has expired.
class Retention {
 public:
  Retention(const Config& config, const KeyValueReader& store, const Logs& logs, const DecidedLog& decided,
            const ClusterClock& clock, Floor& floor)
      : config_(config), store_(store), logs_(logs), decided_(decided), clock_(clock), floor_(floor) {}

  void Step(Moment moment, NodeEffects& out);

 private:
  void Checkpoint(Moment moment, Write& out);
  // Returns whether the floor is at or past the oldest checkpoint.
  bool PassOldest(Moment moment, Write& out);
  bool OldestHasExpired(Moment moment, Write& out);
  Duration step_time() const;

  const Config& config_;
  const KeyValueReader& store_;
  const Logs& logs_;
  const DecidedLog& decided_;
  const ClusterClock& clock_;
  Floor& floor_;

  uint64_t checkpointed_bytes_ = 0;
  Instant checkpointed_at_ = kLongAgo;

  std::optional<internal::Checkpoint> oldest_;
  uint64_t dropped_bytes_ = 0;
  Instant next_look_ = kLongAgo;
};

}  // namespace epochcast::core
