#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "absl/container/btree_map.h"
#include "core/broadcast/logs/batch.h"
#include "core/order/entry.h"

namespace epochcast::core {

// What the order adds up to through some index. It is a function of the entries, and of nothing local.
// PrefixRecord in order.proto explains the fields.
struct Prefix {
  struct Log {
    LogMark end;  // Where the prefix ends inside a step, only the seq is exact.
    Seq message_seq;
    Index message_index;
    Seq refused_seq;
    uint64_t stale_era = 0;
  };

  static Prefix FromRecord(const internal::PrefixRecord& record);
  internal::PrefixRecord ToRecord() const;

  // Adds the entry that follows, or only its part through `through`. After a part, nothing more can be added.
  void Extend(const internal::OrderEntry& entry, Index through = Index(std::numeric_limits<uint64_t>::max()));

  // An unknown log is an empty one.
  const Log& operator[](OriginId origin) const;
  // Whether the index was skipped, since a past that this cluster has lost may have used it.
  bool InGap(Index index) const;
  Index last_gap_end() const { return gaps.empty() ? Index() : Index(gaps.back().before()); }

  OrderMark end;
  absl::btree_map<OriginId, Log> logs;
  Frontier frontier;   // The ends of the logs.
  uint64_t bytes = 0;  // Their sizes.
  OrderMark last_message;
  uint64_t last_message_era = 0;
  uint64_t messages = 0;
  int64_t wall_micros = 0;
  bool has_commands = false;
  internal::Era era;
  std::vector<internal::Loss> losses;
  std::vector<internal::PrefixRecord::Gap> gaps;

 private:
  void Add(const internal::Step& step, uint64_t count, OrderMark mark);
};

}  // namespace epochcast::core
