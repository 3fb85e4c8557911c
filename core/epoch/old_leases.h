#pragma once

#include <optional>

#include "core/epoch/calls.h"
#include "core/storage/key_value.h"

namespace epochcast::core {

// The leases that clients were granted before a restore. The backup knows nothing of them, so a member stands for no
// client until the longest possible one has run out. It counts from the founding, when every old member had stopped.
class OldLeases {
 public:
  // Makes a store wait, until it has waited once without a restart.
  static void Record(Write& out);

  explicit OldLeases(const KeyValueReader& store);

  // For a learner whose peers still wait.
  void Inherit(Write& out);
  // Call it only on a voter, which knows that the cluster is founded.
  void Step(Instant now, EpochEffects& out);

  bool may_run() const { return may_run_; }
  // How long named elections have yet to wait, at least.
  Duration left(Instant now) const;

 private:
  bool may_run_;
  std::optional<Instant> over_at_;
};

}  // namespace epochcast::core
