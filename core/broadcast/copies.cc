#include "core/broadcast/copies.h"

#include <algorithm>
#include <array>
#include <functional>

#include "core/coverage.h"

namespace epochcast::core {

void Copies::Record(Rank peer, const internal::LogEntry& entry) {
  const OriginId origin(entry.origin());
  copies_[origin][peer] = {
      .base = Seq(entry.base()),
      .delivered = Seq(entry.delivered()),
      .synced = Seq(entry.synced()),
      .synced_bytes = entry.synced_bytes(),
      .received = Seq(entry.received()),
      .writing = entry.writing(),
      .source = Rank(entry.source()),
  };
  changed_.insert(origin);
}

void Copies::Forget(Rank peer) {
  for (auto& [origin, copies] : copies_) copies[peer] = {};
}

const ByRank<Copy>& Copies::operator[](OriginId origin) const {
  static const ByRank<Copy> kNone;
  const auto found = copies_.find(origin);
  return found == copies_.end() ? kNone : found->second;
}

Frontier Copies::SyncedBeyond(Rank peer, const Frontier& known) const {
  Frontier beyond;
  for (const auto& [origin, copies] : copies_) {
    if (const Position end{origin, copies[peer].synced}; !known.Covers(end)) beyond.Advance(end);
  }
  return beyond;
}

Seq Copies::Committed(OriginId origin, Seq synced_here, RankSet voters, const Config& config) const {
  const ByRank<Copy>& copies = (*this)[origin];
  std::array<Seq, kMaxMembers> synced{};
  auto* end = synced.begin();
  for (const Rank voter : voters) *end++ = voter == config.self ? synced_here : copies[voter].synced;
  auto* const shortest_needed = synced.begin() + config.majority() - 1;
  std::nth_element(synced.begin(), shortest_needed, synced.end(), std::greater());

  // A peer that delivered has seen the majority itself, so a node that reaches only that peer still makes progress.
  Seq committed = *shortest_needed;
  for (const Rank peer : config.peers()) {
    if (copies[peer].delivered <= committed) continue;
    Reached(RarePath::kCommittedOnPeersWord);
    committed = copies[peer].delivered;
  }
  return committed;
}

}  // namespace epochcast::core
