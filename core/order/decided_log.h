#pragma once

#include <deque>
#include <optional>

#include "absl/functional/function_ref.h"
#include "core/config.h"
#include "core/order/prefix.h"
#include "core/storage/key_value.h"
#include "core/write_sequence.h"

namespace epochcast::core {

// The decided entries that this node keeps: in the store, with the latest also in memory. Every so many entries it
// stores a *waypoint*, the prefix through there, so that no lookup takes longer as the order grows.
class DecidedLog {
 public:
  DecidedLog(const Config& config, const KeyValueReader& store, const WriteSequence& writes);

  void Append(EntryPtr entry, Write& out);
  // Erases the whole entries through `index`.
  void EraseThrough(Index index, Write& out);
  // Drops every entry, and goes on from `base`.
  void Install(Prefix base, Write& out);

  // Through the last decided entry, and through the last erased one.
  const Prefix& prefix() const { return prefix_; }
  const Prefix& base() const { return base_; }
  OrderMark end() const { return prefix_.end; }
  // The write that has the last decided entry.
  WriteId written_in() const { return written_in_; }
  bool base_is_synced() const { return base_written_in_ <= writes_.synced(); }

  // For these three, `index` is from the base to the end, and for EntryAfter short of the end.
  EntryPtr EntryAfter(Index index) const;
  OrderMark MarkAt(Index index) const;
  Prefix PrefixAt(Index index) const;
  // Visits the entries that end after `index`, until `visit` returns false.
  void Scan(Index index, absl::FunctionRef<bool(const EntryPtr&)> visit) const;
  // The longest kept prefix of whole entries that has not `reached`. Every prefix longer than one that has, has too.
  Prefix LastBefore(absl::FunctionRef<bool(const Prefix&)> reached) const;
  // The index of an ordered position. Nothing if it is erased, or part of a cut.
  std::optional<Index> Locate(Position position) const;

 private:
  struct Recent {
    EntryPtr entry;
    WriteId written_in;
  };

  Prefix WaypointAt(Index index) const;
  void PutWaypoint(const Prefix& prefix, Write& out);

  const Config& config_;
  const KeyValueReader& store_;
  const WriteSequence& writes_;
  Prefix base_;
  Prefix prefix_;
  std::deque<Recent> recent_;  // At least all that the store may not show yet.
  size_t since_waypoint_ = 0;
  WriteId written_in_;
  WriteId base_written_in_;
  // Until this is synced, the store may still show entries of a log that was dropped.
  WriteId installed_in_;
};

}  // namespace epochcast::core
