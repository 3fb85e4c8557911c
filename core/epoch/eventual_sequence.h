#pragma once

#include <optional>

#include "core/epoch/calls.h"
#include "core/epoch/cluster_view.h"
#include "core/storage/key_value.h"

namespace epochcast::core {

// Leader-based epoch change over an eventual leader detector. It needs no majority, and so promises no single leader:
// only that timestamps rise (E1), and that a whole network ends up in one epoch (E2).
class EventualSequence {
 public:
  explicit EventualSequence(const KeyValueReader& store);

  void OnEntry(Slot from, const internal::EventualEntry& entry) { peers_[from] = entry; }
  void Forget(Slot peer) { peers_[peer].Clear(); }
  // For a learner: starts the latest epoch that any peer has.
  void CopyFromPeers(const ClusterView& view, Write& out);
  // Returns whether `entry` changed.
  bool Step(const ClusterView& view, NodeEffects& out);

  const internal::EventualEntry& entry() const { return entry_; }
  const std::optional<Epoch>& epoch() const { return epoch_; }

 private:
  Slot ChooseTrusted(const ClusterView& view, NodeEffects& out);
  EpochTs HighestTs(SlotSet peers) const;
  void Lead(const ClusterView& view, Write& out);
  void Follow(Slot leader, const ClusterView& view, Write& out);
  void Start(EpochTs ts, const ClusterView& view, Write& out);

  BySlot<internal::EventualEntry> peers_;
  EpochTs last_ts_;
  WriteId last_ts_written_;
  bool offering_ = false;
  std::optional<Instant> voting_since_;

  internal::EventualEntry entry_;
  std::optional<Epoch> epoch_;
};

}  // namespace epochcast::core
