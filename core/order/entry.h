#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/broadcast/logs/frontier.h"
#include "core/ids.h"
#include "epochcast/internal/order.pb.h"

namespace epochcast::core {

// So many entries, records or batches in memory cost about as much as one step of other work. The order must take a lot
// of them in each round trip, or it would fall behind on long links.
inline constexpr size_t kLightWorkPerStep = 8;

using Index = Number<struct IndexTag>;  // A place in the order, from 1.
using EntryPtr = std::shared_ptr<const internal::OrderEntry>;

// An index, with the checksum of the entry that holds it. Two logs that have the same mark are equal through it.
struct OrderMark {
  static OrderMark FromRecord(const internal::OrderMarkRecord& record) {
    return {Index(record.index()), record.checksum()};
  }
  void ToRecord(internal::OrderMarkRecord& record) const {
    record.set_index(index.value());
    record.set_checksum(checksum);
  }
  bool operator==(const OrderMark&) const = default;

  Index index;
  uint64_t checksum = 0;
};

inline OrderMark StartOf(const internal::OrderEntry& entry) { return OrderMark::FromRecord(entry.previous()); }
inline OrderMark EndOf(const internal::OrderEntry& entry) { return OrderMark::FromRecord(entry.end()); }
inline Position EndOf(const internal::Step& step) { return {OriginId(step.origin()), Seq(step.end().seq())}; }
inline Seq FirstOf(const internal::Step& step) { return Seq(step.end().seq() - step.count() + 1); }

// Whether `frontier` covers every batch that the entry names.
bool Holds(const Frontier& frontier, const internal::OrderEntry& entry);
// Whether it takes the indexes that its steps call for.
bool IsSound(const internal::OrderEntry& entry);
// Makes `entry` the one after `previous`, ending at `at_least` or later.
EntryPtr Seal(internal::OrderEntry entry, OrderMark previous, Index at_least = {});

}  // namespace epochcast::core
