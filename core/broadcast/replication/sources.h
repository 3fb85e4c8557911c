#pragma once

#include <map>
#include <optional>

#include "absl/container/btree_set.h"
#include "core/broadcast/logs/logs.h"
#include "core/broadcast/replication/copies.h"
#include "core/membership/membership.h"

namespace epochcast::core {

// Chooses whom this node takes each log from. That is the log's origin while it can be reached and keeps sending, and
// otherwise any peer that holds more.
class Sources {
 public:
  Sources(const Config& config, const Membership& membership, const Logs& logs, const Copies& copies)
      : config_(config), membership_(membership), logs_(logs), copies_(copies) {}

  // Call it when anything about `origin` changes, or the links do.
  void Review(OriginId origin, Instant now);
  // A batch has come, or a piece of one. That peer's link is at work, if perhaps on another log.
  void OnBatch(Slot from, Instant now) { batch_at_[from] = now; }
  // Moves on from sources that send nothing.
  void Step(Instant now, NodeEffects& out);

  // 0 means the origin.
  Slot operator[](OriginId origin) const;
  // A peer to take a snapshot from, if for a lease some log has gone on only above every peer's base.
  Slot SnapshotSource(Instant now) const;
  bool behind() const { return !behind_.empty(); }
  // The logs whose source changed since the last call.
  absl::btree_set<OriginId> TakeChanged() { return std::exchange(changed_, {}); }

 private:
  SlotSet Ahead(OriginId origin) const;
  SlotSet Suppliers(OriginId origin) const;
  Slot Writer(OriginId origin) const;
  void Choose(OriginId origin, Slot source);

  const Config& config_;
  const Membership& membership_;
  const Logs& logs_;
  const Copies& copies_;

  struct Lag {
    Instant quiet_since;
    Duration patience{};
    Instant unsupplied_since = kNever;
  };
  std::map<OriginId, Slot> relays_;
  std::map<OriginId, Lag> behind_;
  BySlot<std::optional<Instant>> batch_at_;
  absl::btree_set<OriginId> changed_;
};

}  // namespace epochcast::core
