#include "core/order/decided_log.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/check.h"
#include "core/storage/records.h"

namespace epochcast::core {

using keys::Kind;

namespace {

constexpr Index kLastIndex(std::numeric_limits<uint64_t>::max() - 1);

std::string EntryKey(Index index) { return keys::Of(Kind::kEntry, index.value()); }
// Scans go forward, and a lookup wants the last waypoint before an index.
std::string WaypointKey(Index index) { return keys::Of(Kind::kWaypoint, ~index.value()); }
std::string PastWaypoints() { return keys::Of(Kind::kEntry); }

std::optional<Index> LocateIn(const internal::OrderEntry& entry, Position position) {
  Index before = StartOf(entry).index;
  for (const internal::Step& step : entry.steps()) {
    const Position end = EndOf(step);
    if (!entry.cut() && end.origin == position.origin && FirstOf(step) <= position.seq && position.seq <= end.seq) {
      return before + 1 + (position.seq - FirstOf(step));
    }
    before = before + step.count();
  }
  return std::nullopt;
}

}  // namespace

DecidedLog::DecidedLog(const Config& config, const KeyValueReader& store, const WriteSequence& writes)
    : config_(config), store_(store), writes_(writes) {
  const Index base(LoadNumber(store, Kind::kOrderBase));
  base_ = WaypointAt(base);
  if (base_.end.index != base) store.Damaged("the oldest waypoint of the order is missing");
  prefix_ = WaypointAt(kLastIndex);
  store.Scan(keys::Of(Kind::kEntry), EntryKey(prefix_.end.index + 1),
             [&](std::string_view key, std::string_view value) {
               const auto entry = Decode<internal::OrderEntry>(store, key, value);
               if (StartOf(entry) != prefix_.end || !IsSound(entry))
                 store.Damaged("the entry " + Quote(key) + " is out of place");
               prefix_.Extend(entry);
               ++since_waypoint_;
               return true;
             });
}

void DecidedLog::Append(EntryPtr entry, Write& out) {
  Check(StartOf(*entry) == end(), "the decided log has no holes");
  prefix_.Extend(*entry);
  out.Put(EntryKey(end().index), entry->SerializeAsString());
  // A waypoint names every log, and must not outweigh the entries.
  if (++since_waypoint_ >= std::max(config_.budgets.entries_per_waypoint, prefix_.logs.size() / 4)) {
    since_waypoint_ = 0;
    PutWaypoint(prefix_, out);
  }
  written_in_ = writes_.next();
  recent_.push_back({std::move(entry), written_in_});
  while (recent_.size() > config_.budgets.entries_per_waypoint && recent_.front().written_in <= writes_.synced()) {
    recent_.pop_front();
  }
}

void DecidedLog::EraseThrough(Index index, Write& out) {
  if (index <= base_.end.index) return;
  const Index whole = index == end().index ? index : StartOf(*EntryAfter(index)).index;
  if (whole == base_.end.index) return;
  const Index old_base = std::exchange(base_, PrefixAt(whole)).end.index;
  out.EraseRange(EntryKey(old_base + 1), EntryKey(whole + 1));
  out.EraseRange(WaypointKey(whole - 1), old_base ? WaypointKey(old_base - 1) : PastWaypoints());
  PutWaypoint(base_, out);
  PutNumber(Kind::kOrderBase, whole.value(), out);
  base_written_in_ = writes_.next();
}

void DecidedLog::Install(Prefix base, Write& out) {
  out.EraseRange(keys::Of(Kind::kWaypoint), EntryKey(kLastIndex));
  prefix_ = base_ = std::move(base);
  PutWaypoint(base_, out);
  PutNumber(Kind::kOrderBase, base_.end.index.value(), out);
  recent_.clear();
  since_waypoint_ = 0;
  written_in_ = base_written_in_ = installed_in_ = writes_.next();
}

void DecidedLog::PutWaypoint(const Prefix& prefix, Write& out) {
  out.Put(WaypointKey(prefix.end.index), prefix.ToRecord().SerializeAsString());
}

Prefix DecidedLog::WaypointAt(Index index) const {
  if (installed_in_ > writes_.synced()) return base_;
  const auto record = LoadFirst<internal::PrefixRecord>(store_, keys::Of(Kind::kWaypoint), WaypointKey(index));
  return record && Index(record->end().index()) > base_.end.index ? Prefix::FromRecord(*record) : base_;
}

void DecidedLog::Scan(Index index, absl::FunctionRef<bool(const EntryPtr&)> visit) const {
  const Index stored_through = recent_.empty() ? end().index : StartOf(*recent_.front().entry).index;
  bool wants_more = true;
  if (index < stored_through) {
    store_.Scan(keys::Of(Kind::kEntry), EntryKey(index + 1), [&](std::string_view key, std::string_view value) {
      const auto entry = std::make_shared<const internal::OrderEntry>(Decode<internal::OrderEntry>(store_, key, value));
      if (StartOf(*entry).index > index || EndOf(*entry).index <= index || !IsSound(*entry)) return false;
      index = EndOf(*entry).index;
      wants_more = visit(entry);
      return wants_more && index < stored_through;
    });
    if (wants_more && index < stored_through) {
      store_.Damaged(absl::StrCat("the entry after index ", index.value(), " is missing or damaged"));
    }
  }
  auto next = std::ranges::upper_bound(recent_, index, {}, [](const Recent& each) { return EndOf(*each.entry).index; });
  for (; wants_more && next != recent_.end(); ++next) wants_more = visit(next->entry);
}

EntryPtr DecidedLog::EntryAfter(Index index) const {
  Check(base_.end.index <= index && index < end().index, "only a kept entry is read");
  EntryPtr first;
  Scan(index, [&](const EntryPtr& entry) {
    first = entry;
    return false;
  });
  return first;
}

OrderMark DecidedLog::MarkAt(Index index) const {
  if (index == end().index) return end();
  return index == base_.end.index ? base_.end : OrderMark{index, EndOf(*EntryAfter(index - 1)).checksum};
}

Prefix DecidedLog::PrefixAt(Index index) const {
  if (index == end().index) return prefix_;
  Prefix prefix = WaypointAt(index);
  if (prefix.end.index == index) return prefix;
  Scan(prefix.end.index, [&](const EntryPtr& entry) {
    prefix.Extend(*entry, index);
    return prefix.end.index < index;
  });
  return prefix;
}

Prefix DecidedLog::LastBefore(absl::FunctionRef<bool(const Prefix&)> reached) const {
  Prefix before = base_;
  if (reached(before)) return before;
  for (Index low = before.end.index, high = end().index; low < high;) {
    const Index middle = high - (high - low) / 2;
    if (Prefix waypoint = WaypointAt(middle); reached(waypoint)) {
      high = waypoint.end.index - 1;
    } else {
      low = middle;
      before = std::move(waypoint);
    }
  }
  Prefix ahead = before;
  Scan(before.end.index, [&](const EntryPtr& entry) {
    ahead.Extend(*entry);
    if (reached(ahead)) return false;
    before.Extend(*entry);
    return true;
  });
  return before;
}

std::optional<Index> DecidedLog::Locate(Position position) const {
  if (base_.frontier.Covers(position)) return std::nullopt;
  for (const auto& each : std::views::reverse(recent_)) {
    if (const std::optional<Index> index = LocateIn(*each.entry, position)) return index;
  }
  const Prefix before = LastBefore([&](const Prefix& prefix) { return prefix.frontier.Covers(position); });
  return LocateIn(*EntryAfter(before.end.index), position);
}

}  // namespace epochcast::core
