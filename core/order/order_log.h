#pragma once

#include <deque>
#include <utility>

#include "core/effects.h"
#include "core/order/agreed_table.h"
#include "core/order/decided_log.h"
#include "core/order/refusals.h"

namespace epochcast::core {

inline constexpr size_t kLongestTail = 16;

// A node's log of entries: the decided ones, with all that follows from them, and then the *tail*, which it has
// accepted under one timestamp. The tail is short, and is only ever replaced whole.
class OrderLog {
 public:
  using Tail = std::deque<EntryPtr>;
  struct Accepted {
    bool operator==(const Accepted&) const = default;

    EpochTs ts;
    OrderMark end;
  };

  OrderLog(const Config& config, const KeyValueReader& store, const WriteSequence& writes);

  // `tail` follows the decided entries.
  void Accept(EpochTs ts, Tail tail);
  // `entry` follows the decided ones. A tail that differs from it is dropped.
  void Decide(const EntryPtr& entry, NodeEffects& out);
  void RaiseLineage(EpochTs lineage);
  // The latest entry with a configuration that was decided since the last call, or null.
  EntryPtr TakeDecidedMembers() { return std::move(decided_members_); }
  bool has_decided_members() const { return decided_members_ != nullptr; }

  void EraseThrough(Index index, Write& out) { decided_.EraseThrough(index, out); }
  // Goes on from a peer's snapshot.
  void Install(Prefix base, const AgreedTable::Rows& rows);
  // Drops every entry, and all that followed from them.
  void Clear();

  // Puts what has changed at the front of `out`. Decisions can be learned again, so they alone are worth a sync only
  // if `decisions_wanted`. No write may go without this call.
  void Record(bool decisions_wanted, Write& out);
  void OnSynced();

  // Whether the mark is at or after the base, and in this log.
  bool Contains(OrderMark mark) const;
  bool TailHas(OrderMark mark) const;

  const DecidedLog& decided() const { return decided_; }
  const Refusals& refusals() const { return refusals_; }
  const AgreedTable& table() const { return table_; }
  const Tail& tail() const { return tail_; }
  EpochTs ts() const { return ts_; }
  OrderMark end() const { return tail_.empty() ? decided_.end() : EndOf(*tail_.back()); }
  const Accepted& synced() const { return synced_; }
  // OrderReport in order.proto explains these two.
  EpochTs lineage() const { return lineage_; }
  uint64_t rewrites() const { return rewrites_; }
  // Rises whenever the decided entries are replaced.
  uint64_t installs() const { return installs_; }

 private:
  const WriteSequence& writes_;
  DecidedLog decided_;
  Refusals refusals_;
  AgreedTable table_;

  EpochTs ts_;
  Tail tail_;
  EpochTs lineage_;
  uint64_t rewrites_ = 0;
  uint64_t installs_ = 0;
  EntryPtr decided_members_;

  Write unrecorded_;
  bool accepted_unrecorded_ = false;
  std::deque<std::pair<WriteId, Accepted>> unsynced_;
  Accepted synced_;
};

}  // namespace epochcast::core
