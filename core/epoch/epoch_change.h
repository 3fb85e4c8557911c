#pragma once

#include <algorithm>
#include <cstdint>

#include "core/ids.h"
#include "core/storage/key_value.h"
#include "core/storage/keys.h"
#include "epochcast/internal/peer.pb.h"

namespace epochcast::core {

// A timestamp is congruent to its leader's slot modulo this, so no two members ever offer the same one.
inline constexpr uint64_t kTsModulus = 16;
static_assert(kSlots < kTsModulus);

// The lowest timestamp above `ts` that is `leader`'s to offer.
inline EpochTs TsAbove(EpochTs ts, Slot leader) {
  const uint64_t next = ts.value() + 1;
  return EpochTs(next + (leader.value() + kTsModulus - next % kTsModulus) % kTsModulus);
}
inline Slot LeaderOf(EpochTs ts) { return Slot(static_cast<uint32_t>(ts.value() % kTsModulus)); }

// Leader-based epoch change, over any choice of whom to trust. It needs no majority, and so promises no single leader:
// only that timestamps rise, and that nodes which keep trusting one leader end up in one epoch.
class EpochChange {
 public:
  struct Situation {
    Slot self;
    Slot trusted;      // Or 0.
    SlotSet current;   // The peers whose entries are fresh.
    EpochTs start_ts;  // Every offer is above this.
    WriteId next_write;
    WriteId synced_write;
  };

  // It keeps its timestamp in the record of this `kind`.
  EpochChange(const KeyValueReader& store, keys::Kind kind);

  void OnEntry(Slot from, const internal::EventualEntry& entry) { peers_[from] = entry; }
  void Forget(Slot peer) { peers_[peer].Clear(); }
  // For a learner: starts the latest epoch that any of `peers` has, and none before `lowest`.
  void CopyFrom(SlotSet peers, EpochTs lowest, WriteId write, Write& out) {
    Start(std::max(HighestTs(peers), lowest), write, out);
  }
  // Returns whether `entry` changed.
  bool Step(const Situation& situation, Write& out);

  // What this node tells its peers, which is all synced.
  const internal::EventualEntry& entry() const { return entry_; }
  // Its write may still be pending.
  EpochTs last_ts() const { return last_ts_; }
  bool offering() const { return offering_; }
  // The timestamp that this node offers and has synced, or 0.
  EpochTs offered_ts() const { return offering_ && EpochTs(entry_.last_ts()) == last_ts_ ? last_ts_ : EpochTs(); }

 private:
  EpochTs HighestTs(SlotSet peers) const;
  void Lead(const Situation& situation, Write& out);
  void Follow(const Situation& situation, Write& out);
  void Start(EpochTs ts, WriteId write, Write& out);

  const keys::Kind kind_;
  BySlot<internal::EventualEntry> peers_;
  EpochTs last_ts_;
  WriteId last_ts_written_;
  bool offering_ = false;
  internal::EventualEntry entry_;
};

}  // namespace epochcast::core
