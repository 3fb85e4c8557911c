#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "core/broadcast/logs/floor.h"
#include "core/broadcast/logs/run_index.h"
#include "core/order/order.h"

namespace epochcast::core {

// Takes what lies below the floor off the disk, a bounded step at a time: first entries of the order, then their
// batches, and in the end the publishers and keys that the order has forgotten.
class Eraser {
 public:
  Eraser(const Config& config, const KeyValueReader& store, const WriteSequence& writes, Logs& logs, Order& order,
         const Floor& floor)
      : config_(config),
        store_(store),
        writes_(writes),
        logs_(logs),
        order_(order),
        floor_(floor),
        index_(store, order.log()) {}

  // A peer may still need all that comes after `keep_after`.
  void Step(std::optional<Index> keep_after, Instant now, NodeEffects& out);

 private:
  Frontier Erasable(std::optional<Index> keep_after) const;
  // Each returns whether there is more to do.
  bool EraseBatches(const Frontier& through, Write& out);
  bool Sweep(uint64_t forgotten, Write& out);

  const Config& config_;
  const KeyValueReader& store_;
  const WriteSequence& writes_;
  Logs& logs_;
  Order& order_;
  const Floor& floor_;
  const RunIndex index_;

  Index entries_erased_for_;
  std::optional<std::tuple<Index, uint64_t, bool>> batches_erased_for_;  // All that Erasable depends on.
  WriteId last_write_;

  // The records of eras below `swept_` are gone, and those below `sweeping_` are, up to `resume_key_`.
  uint64_t swept_ = 0;
  uint64_t sweeping_ = 0;
  std::string resume_key_;
  Instant next_sweep_ = kLongAgo;
};

}  // namespace epochcast::core
