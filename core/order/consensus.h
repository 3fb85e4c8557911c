#pragma once

#include <optional>
#include <utility>

#include "core/broadcast/logs/logs.h"
#include "core/epoch/epoch_change.h"
#include "core/membership/membership.h"
#include "core/order/entry_pull.h"

namespace epochcast::core {

// Leader-driven consensus on a growing log. In each epoch the leader reads from a majority, adopts the best log that
// it finds, and extends that. An entry is decided once a majority has accepted it in one epoch. Everything here follows
// from the peers' reports, so Step may run at any moment.
class Consensus {
 public:
  Consensus(const Config& config, const Membership& membership, Logs& logs, const OrderReports& reports,
            EpochChange& epoch, OrderLog& log)
      : config_(config),
        membership_(membership),
        logs_(logs),
        reports_(reports),
        epoch_(epoch),
        log_(log),
        pull_(config, log, reports) {}

  void Receive(Slot from, google::protobuf::RepeatedPtrField<internal::OrderEntry>& entries);
  void Forget(Slot peer);
  void Step(Slot trusted, Instant now, NodeEffects& out);

  // For a learner: copies the log that a leader would adopt from the members of its `census`.
  void Study(SlotSet census);
  // Then takes over whatever its lost disk may have promised and accepted. Call both until this returns true, or the
  // census is void.
  bool Learn(SlotSet census, Write& out);
  void StopLearning() { lesson_.reset(); }

  // This node has adopted a log in its own epoch, and may extend it.
  bool leads() const { return epoch_.offered_ts() && log_.ts() == epoch_.offered_ts(); }
  void Propose(EntryPtr entry);

  void Report(internal::OrderReport& report) const;
  EntryPull& pull() { return pull_; }
  // A decided entry waits only for the sync that delivers its batches.
  bool awaits_delivery() const { return awaits_delivery_; }
  // A peer to take a snapshot from, if for a lease none has kept the entries that this node lacks.
  Slot SnapshotSource(Instant now) const;

 private:
  // A log that a learner is copying, as it was at the census or later.
  struct Lesson {
    Slot holder;
    std::optional<std::pair<uint64_t, uint64_t>> version;  // Its timestamp and its rewrites.
    Index through;
  };

  bool Votes(Slot member) const;
  bool SharesLineage(Slot peer) const;
  Slot BestLog(SlotSet peers) const;
  Slot Read() const;
  void ChooseSource(Slot preferred, Instant now);
  void YieldToConflict(NodeEffects& out);
  bool Adopt(Slot holder, EpochTs ts, Index through);
  void Follow(Slot leader);
  bool AcceptPulled(EpochTs ts, Index at_least);
  void CountAcceptances();
  EntryPtr NextDecided() const;
  void Decide(Instant now, NodeEffects& out);

  const Config& config_;
  const Membership& membership_;
  Logs& logs_;
  const OrderReports& reports_;
  EpochChange& epoch_;
  OrderLog& log_;
  EntryPull pull_;

  Index adopted_;
  OrderMark decided_in_tail_;
  bool awaits_delivery_ = false;
  std::optional<Lesson> lesson_;
  SlotSet past_their_base_;  // Peers that have erased what this node lacks, while no other can supply it.
  Instant unsupplied_since_ = kNever;
};

}  // namespace epochcast::core
