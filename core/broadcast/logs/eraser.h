#pragma once

#include <string>
#include <vector>

#include "core/broadcast/logs/logs.h"
#include "core/effects.h"

namespace epochcast::core {

// Takes what lies below the floor off the disk, a bounded step at a time. It erases in causal order, so the bases of
// the logs always form a cursor that a peer can go on from.
class Eraser {
 public:
  Eraser(const Config& config, const KeyValueReader& store, const Roster& roster, Logs& logs, Instant now);

  void Step(Moment moment, NodeEffects& out);
  // Keeps the bases where they are, while a peer copies the index below them.
  void HoldUntil(Instant deadline) { held_until_ = deadline; }

 private:
  // Each returns whether there is more to do.
  bool EraseBatches(Write& out);
  bool ForgetPublishers(int64_t wall_micros, Write& out);

  const Config& config_;
  const KeyValueReader& store_;
  const Roster& roster_;
  Logs& logs_;

  Frontier erased_to_;
  WriteId last_write_;
  Instant held_until_ = kLongAgo;

  // The sweep of the index.
  Instant next_sweep_;
  std::string resume_key_;
  std::string publisher_;
  bool forgettable_ = false;
  std::vector<std::string> publisher_keys_;
};

}  // namespace epochcast::core
