#pragma once

#include <optional>

#include "core/broadcast/calls.h"
#include "core/broadcast/logs/logs.h"
#include "core/broadcast/replication/copiers.h"
#include "core/broadcast/replication/copies.h"
#include "core/broadcast/replication/feeds.h"
#include "core/broadcast/replication/pace.h"
#include "core/broadcast/replication/snapshot_transfer.h"
#include "core/broadcast/replication/sources.h"
#include "core/membership/membership.h"
#include "core/membership/table_sync.h"

namespace epochcast::core {

// Moves logs between this node and its peers, and works out what is committed. It reads and writes every message of
// the replicate lane.
class Replication {
 public:
  // What a node says of itself, beside its logs.
  struct Condition {
    bool listening = false;
    internal::Room room = internal::ROOM_UNSPECIFIED;
    uint64_t disk_free_bytes = 0;
    uint64_t kept_bytes = 0;
    uint64_t settled_bytes = 0;
  };

  Replication(const Config& config, const KeyValueReader& store, Membership& membership, Logs& logs, Copies& copies,
              ClusterClock& clock, Order& order);

  void Receive(Slot from, internal::Replication&& message, Instant now, NodeEffects& out);
  // Voids all that the peer has said.
  void Forget(Slot peer);
  void OnPeerProgress(Slot from, Instant now) { sources_.OnBatch(from, now); }
  void SetCondition(const Condition& condition);
  void SetOwnOrigin(OriginId origin);
  // For when the links change, which may change any log's source and what is committed of it.
  void ReviewAll() { review_all_ = true; }

  // Acts on what changed in the logs, here and on peers.
  void Review(Instant now);
  void Send(Moment moment, BroadcastEffects& out);

  bool installing_snapshot() const { return snapshot_transfer_.installing(); }
  const Pace& pace() const { return pace_; }
  const Copiers& copiers() const { return copiers_; }
  const Condition& ConditionOf(Slot member) const { return conditions_[member]; }
  // A peer that this node reaches has more of some log.
  bool behind() const { return sources_.behind(); }

 private:
  struct Announced {
    Seq synced;
    Seq settled;
  };

  void Accept(Slot from, internal::Batch& batch, Instant now, NodeEffects& out);
  void Announce(OriginId origin);
  SlotSet CountedMembers() const;
  OutgoingReplication Compose(Slot to, std::vector<BatchPtr> batches, Moment moment);

  const Config& config_;
  const KeyValueReader& store_;
  Membership& membership_;
  Logs& logs_;
  Copies& copies_;
  ClusterClock& clock_;
  Order& order_;

  TableSync<OriginId> table_;
  Feeds feeds_;
  Sources sources_;
  SnapshotTransfer snapshot_transfer_;
  Copiers copiers_;
  Pace pace_;

  OriginId own_origin_;
  BySlot<Condition> conditions_;
  BySlot<std::optional<internal::SnapshotRequest>> snapshot_requests_;
  std::map<OriginId, Announced> announced_;
  SlotSet counted_;
  bool review_all_ = true;
  OriginId last_refused_;
};

}  // namespace epochcast::core
