#pragma once

#include <optional>

#include "core/broadcast/logs/logs.h"
#include "core/effects.h"

namespace epochcast::core {

// Raises the floor to keep a node within its limits of size and age. The floor only ever moves to a checkpoint, which
// is a former delivered vector, so a reader that keeps up is never overtaken in any one log.
class Retention {
 public:
  Retention(const Config& config, const KeyValueReader& store, Logs& logs)
      : config_(config), store_(store), logs_(logs) {}

  void Step(Moment moment, NodeEffects& out);

 private:
  void Checkpoint(Moment moment, Write& out);
  bool Expired(const internal::Checkpoint& checkpoint, int64_t wall_micros) const;

  const Config& config_;
  const KeyValueReader& store_;
  Logs& logs_;

  Frontier checkpointed_;
  uint64_t checkpointed_bytes_ = 0;
  Instant checkpointed_at_ = kLongAgo;

  std::optional<internal::Checkpoint> oldest_;
  uint64_t dropped_bytes_ = 0;
  Instant next_look_ = kLongAgo;
};

}  // namespace epochcast::core
