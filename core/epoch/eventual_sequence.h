#pragma once

#include <optional>

#include "core/epoch/calls.h"
#include "core/epoch/cluster_view.h"
#include "core/epoch/epoch_change.h"
#include "core/storage/key_value.h"

namespace epochcast::core {

// Epoch change in which each node trusts the highest voter that it hears. Timestamps rise (E1), and a whole network
// ends up in one epoch (E2).
class EventualSequence {
 public:
  explicit EventualSequence(const KeyValueReader& store) : change_(store, keys::Kind::kEventualTs) {}

  void OnEntry(Slot from, const internal::EventualEntry& entry) { change_.OnEntry(from, entry); }
  void Forget(Slot peer) { change_.Forget(peer); }
  // For a learner: starts the latest epoch that any peer has.
  void CopyFromPeers(const ClusterView& view, Write& out) {
    change_.CopyFrom(view.config.peers(), {}, view.next_write, out);
  }
  // Returns whether `entry` changed.
  bool Step(const ClusterView& view, NodeEffects& out);

  const internal::EventualEntry& entry() const { return change_.entry(); }
  const std::optional<Epoch>& epoch() const { return epoch_; }

 private:
  Slot ChooseTrusted(const ClusterView& view, NodeEffects& out);

  EpochChange change_;
  std::optional<Instant> voting_since_;
  std::optional<Epoch> epoch_;
};

}  // namespace epochcast::core
