#pragma once

#include <optional>

#include "core/epoch/calls.h"
#include "core/epoch/surroundings.h"
#include "core/storage/key_value.h"

namespace epochcast::core {

// Leader-based epoch change over an eventual leader detector. It needs no majority, and so promises no single leader:
// only that timestamps rise (E1), and that a whole network ends up in one epoch (E2).
class EventualSequence {
 public:
  explicit EventualSequence(const KeyValueReader& store);

  void OnEntry(Rank from, const internal::EventualEntry& entry) { peers_[from] = entry; }
  void Forget(Rank peer) { peers_[peer].Clear(); }
  // For a learner: starts the latest epoch that any peer has.
  void CopyFromPeers(const Surroundings& around, Write& out);
  // Returns whether `entry` changed.
  bool Step(const Surroundings& around, NodeEffects& out);

  const internal::EventualEntry& entry() const { return entry_; }
  const std::optional<Epoch>& epoch() const { return epoch_; }

 private:
  Rank ChooseTrusted(const Surroundings& around, NodeEffects& out);
  EpochTs HighestTs(RankSet peers) const;
  void Lead(const Surroundings& around, Write& out);
  void Follow(Rank leader, const Surroundings& around, Write& out);
  void Start(EpochTs ts, const Surroundings& around, Write& out);

  ByRank<internal::EventualEntry> peers_;
  EpochTs last_ts_;
  WriteId last_ts_written_;
  bool offering_ = false;
  std::optional<Instant> voting_since_;

  internal::EventualEntry entry_;
  std::optional<Epoch> epoch_;
};

}  // namespace epochcast::core
