#pragma once

#include <deque>
#include <utility>

#include "absl/container/btree_map.h"
#include "core/order/decided_log.h"

namespace epochcast::core {

// Which ordered messages have no effect. The entries say so, and this finds it by position, also once they are erased.
class Refusals {
 public:
  Refusals(const KeyValueReader& store, const WriteSequence& writes, const DecidedLog& decided)
      : store_(store), writes_(writes), decided_(decided) {}

  void Add(const internal::RefusedSpan& span, Write& out);
  // Drops them all, with the order that made them.
  void Clear(Write& out);

  // Why the message was refused, if it is ordered and was. Messages of one batch under one fence share a verdict.
  internal::Refusal Of(Position position) const;

 private:
  const KeyValueReader& store_;
  const WriteSequence& writes_;
  const DecidedLog& decided_;
  // By origin and last seq: at least those that the store may not show yet.
  absl::btree_map<std::pair<OriginId, Seq>, internal::RefusedSpan> recent_;
  std::deque<std::pair<WriteId, std::pair<OriginId, Seq>>> by_write_;
};

}  // namespace epochcast::core
