#include "core/broadcast/replication/sources.h"

#include <algorithm>

#include "core/coverage.h"

namespace epochcast::core {

SlotSet Sources::Ahead(OriginId origin) const {
  const Seq tip = logs_[origin].tip.seq;
  const BySlot<Copy>& copies = copies_[origin];
  return (membership_.reaches() & membership_.current()).Where([&](Slot peer) { return copies[peer].synced > tip; });
}

SlotSet Sources::Suppliers(OriginId origin) const {
  return Ahead(origin).Where([&](Slot peer) { return copies_[origin][peer].base <= logs_[origin].tip.seq; });
}

// 0 unless this node reaches it.
Slot Sources::Writer(OriginId origin) const {
  const BySlot<Copy>& copies = copies_[origin];
  return membership_.reaches().Where([&](Slot peer) { return copies[peer].writing; }).highest();
}

Slot Sources::operator[](OriginId origin) const {
  const auto relay = relays_.find(origin);
  return relay == relays_.end() ? Slot() : relay->second;
}

void Sources::Review(OriginId origin, Instant now) {
  if (Ahead(origin).empty()) {
    behind_.erase(origin);
  } else {
    Lag& lag = behind_.try_emplace(origin, Lag{now, 2 * config_.heartbeat()}).first->second;
    lag.unsupplied_since = Suppliers(origin).empty() ? std::min(lag.unsupplied_since, now) : kNever;
  }

  const SlotSet suppliers = Suppliers(origin);
  const Slot writer = Writer(origin);
  if (suppliers.contains((*this)[origin])) return;
  if (writer && copies_[origin][writer].base <= logs_[origin].tip.seq) {
    Choose(origin, {});
  } else if (!suppliers.empty()) {
    Choose(origin, suppliers.highest());
  }
}

void Sources::Step(Instant now, NodeEffects& out) {
  for (auto& [origin, lag] : behind_) {
    const Slot source = (*this)[origin] ? (*this)[origin] : Writer(origin);
    if (source && batch_at_[source]) lag.quiet_since = std::max(lag.quiet_since, *batch_at_[source]);
    // While this node has writes pending, the source may only be waiting for room in its window.
    if (logs_[origin].synced.seq < logs_[origin].tip.seq) lag.quiet_since = now;
    if (now >= lag.quiet_since + lag.patience) {
      lag.quiet_since = now;
      const SlotSet others = Suppliers(origin).Where([&](Slot peer) { return peer != source; });
      const SlotSet lower = others.Where([&](Slot peer) { return peer < source; });
      if (!others.empty()) {
        Choose(origin, (lower.empty() ? others : lower).highest());
        // The batches may only be slow, and then each change of source sends them all again.
        lag.patience = std::min(2 * lag.patience, 4 * config_.lease);
      }
    }
    out.WakeBy(lag.quiet_since + lag.patience);
  }
}

Slot Sources::SnapshotSource(Instant now) const {
  for (const auto& [origin, lag] : behind_) {
    if (lag.unsupplied_since > now - config_.lease) continue;
    // The lowest base loses the least. A stalled peer may be unable to pass its own on.
    const BySlot<Copy>& copies = copies_[origin];
    Slot best;
    for (const Slot peer : Ahead(origin)) {
      if (membership_.ReportOf(peer).stalled) continue;
      if (!best || copies[peer].base < copies[best].base) best = peer;
    }
    if (best) return best;
  }
  return {};
}

void Sources::Choose(OriginId origin, Slot source) {
  if (source == (*this)[origin]) return;
  changed_.insert(origin);
  if (source) {
    Reached(RarePath::kRelayed);
    relays_[origin] = source;
  } else {
    relays_.erase(origin);
  }
}

}  // namespace epochcast::core
