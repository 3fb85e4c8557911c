#include "core/broadcast/replication/copies.h"

#include <algorithm>
#include <array>
#include <functional>

#include "core/coverage.h"

namespace epochcast::core {

void Copies::Record(Slot peer, const internal::LogEntry& entry) {
  const OriginId origin(entry.origin());
  copies_[origin][peer] = {
      .base = Seq(entry.base()),
      .settled = Seq(entry.settled()),
      .synced = Seq(entry.synced()),
      .synced_bytes = entry.synced_bytes(),
      .received = Seq(entry.received()),
      .writing = entry.writing(),
      .source = Slot(entry.source()),
  };
  changed_.insert(origin);
}

void Copies::Forget(Slot peer) {
  for (auto& [origin, copies] : copies_) copies[peer] = {};
}

const BySlot<Copy>& Copies::operator[](OriginId origin) const {
  static const BySlot<Copy> kNone;
  const auto found = copies_.find(origin);
  return found == copies_.end() ? kNone : found->second;
}

Frontier Copies::SyncedBeyond(Slot peer, const Frontier& known) const {
  Frontier beyond;
  for (const auto& [origin, copies] : copies_) {
    if (const Position end{origin, copies[peer].synced}; !known.Covers(end)) beyond.Advance(end);
  }
  return beyond;
}

Seq Copies::Committed(OriginId origin, Seq synced_here, SlotSet voters, const Config& config) const {
  const BySlot<Copy>& copies = (*this)[origin];
  Seq committed = config.quorum().Reached(
      voters, Seq(), [&](Slot voter) { return voter == config.self ? synced_here : copies[voter].synced; });

  // A peer that settled has seen the majority itself, so a node that reaches only that peer still makes progress.
  for (const Slot peer : config.peers()) {
    if (copies[peer].settled <= committed) continue;
    Reached(RarePath::kCommittedOnPeersWord);
    committed = copies[peer].settled;
  }
  return committed;
}

}  // namespace epochcast::core
