#include "core/order/entry.h"

#include <xxhash.h>

#include <algorithm>
#include <string>
#include <utility>

namespace epochcast::core {
namespace {

uint64_t IndexesOf(const internal::OrderEntry& entry) {
  if (entry.cut() || entry.steps().empty()) return 1;
  uint64_t count = 0;
  for (const internal::Step& step : entry.steps()) count += step.count();
  return count;
}

}  // namespace

bool Holds(const Frontier& frontier, const internal::OrderEntry& entry) {
  return std::ranges::all_of(entry.steps(), [&](const internal::Step& step) { return frontier.Covers(EndOf(step)); });
}

bool IsSound(const internal::OrderEntry& entry) {
  const auto sound = [](const internal::Step& step) {
    return step.origin() != 0 && step.count() != 0 && step.count() <= step.end().seq();
  };
  if (!std::ranges::all_of(entry.steps(), sound) || EndOf(entry).index <= StartOf(entry).index) return false;
  return entry.steps().empty() || EndOf(entry).index - StartOf(entry).index == IndexesOf(entry);
}

EntryPtr Seal(internal::OrderEntry entry, OrderMark previous, Index at_least) {
  previous.ToRecord(*entry.mutable_previous());
  entry.mutable_end()->set_index(std::max(previous.index + IndexesOf(entry), at_least).value());
  // Only its proposer computes this, so it does not matter that protobuf's bytes may vary.
  const std::string bytes = entry.SerializeAsString();
  entry.mutable_end()->set_checksum(XXH3_64bits(bytes.data(), bytes.size()));
  return std::make_shared<const internal::OrderEntry>(std::move(entry));
}

}  // namespace epochcast::core
