#pragma once

#include <cstdint>

#include "core/broadcast/logs/logs.h"
#include "core/order/order_log.h"

namespace epochcast::core {

// The *floor*: the prefix of the order that readers can no longer get from this node. Within the cut of format 1, where
// there is no order, it is a prefix of each log.
class Floor {
 public:
  Floor(const KeyValueReader& store, Logs& logs, const OrderLog& order);

  // `index` is decided. A lower one than the present floor changes nothing.
  void Raise(Index index, Write& out);
  // `frontier` is within the cut, and has all that it depends on.
  void RaiseWithinCut(const Frontier& frontier);
  // Call it when the decided entries may have been replaced.
  void Review(Write& out);

  const Prefix& prefix() const { return prefix_; }
  Index index() const { return prefix_.end.index; }

 private:
  void MoveTo(Prefix prefix, Write& out);

  Logs& logs_;
  const OrderLog& order_;
  Prefix prefix_;
  uint64_t installs_ = 0;
};

}  // namespace epochcast::core
