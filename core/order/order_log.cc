#include "core/order/order_log.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "core/check.h"
#include "core/coverage.h"

namespace epochcast::core {

OrderLog::OrderLog(const Config& config, const KeyValueReader& store, const WriteSequence& writes)
    : writes_(writes), decided_(config, store, writes), refusals_(store, writes, decided_), table_(store) {
  const auto record = Load<internal::AcceptedRecord>(store, keys::Of(keys::Kind::kAccepted));
  ts_ = EpochTs(record.ts());
  lineage_ = EpochTs(record.lineage());
  // The record is not written again when its entries are decided.
  for (const internal::OrderEntry& entry : record.tail()) {
    if (StartOf(entry) == end() && IsSound(entry)) tail_.push_back(std::make_shared<const internal::OrderEntry>(entry));
  }
  synced_ = {ts_, end()};
}

void OrderLog::Accept(EpochTs ts, Tail tail) {
  Check(tail.empty() || StartOf(*tail.front()) == decided_.end(), "the tail follows the decided entries");
  const OrderMark old_end = end();
  ts_ = ts;
  tail_ = std::move(tail);
  if (old_end != decided_.end() && !TailHas(old_end)) ++rewrites_;
  accepted_unrecorded_ = true;
  unsynced_.emplace_back(writes_.next(), Accepted{ts_, end()});
}

void OrderLog::Decide(const EntryPtr& entry, NodeEffects& out) {
  decided_.Append(entry, unrecorded_);
  for (const internal::RefusedSpan& span : entry->refused()) refusals_.Add(span, unrecorded_);
  for (const internal::TableRow& row : entry->rows()) table_.Apply(row, unrecorded_);
  if (entry->has_members()) decided_members_ = entry;
  for (const internal::Loss& loss : entry->losses()) {
    out.Note(Notice::Level::kWarning,
             absl::StrCat("messages ", loss.held() + 1, " to ", loss.lost(), " of origin ", loss.origin(),
                          " are lost: no member has them. What was published after them is delivered without them"));
  }
  if (tail_.empty()) return;
  if (EndOf(*tail_.front()) == EndOf(*entry)) return tail_.pop_front();
  Reached(RarePath::kTailOverruled);
  tail_.clear();
  ++rewrites_;
}

void OrderLog::RaiseLineage(EpochTs lineage) {
  lineage_ = lineage;
  accepted_unrecorded_ = true;
}

void OrderLog::Install(Prefix base, const AgreedTable::Rows& rows) {
  // What it has accepted may be decided, and this node one of only a bare majority that knows.
  while (!tail_.empty() && StartOf(*tail_.front()) != base.end) tail_.pop_front();
  decided_.Install(std::move(base), unrecorded_);
  table_.Replace(rows, unrecorded_);
  ++rewrites_;
  ++installs_;
  accepted_unrecorded_ = true;
}

void OrderLog::Clear() {
  tail_.clear();
  Install({}, {});
  refusals_.Clear(unrecorded_);
  Accept({}, {});
}

void OrderLog::Record(bool decisions_wanted, Write& out) {
  if (std::exchange(accepted_unrecorded_, false)) {
    internal::AcceptedRecord record;
    record.set_ts(ts_.value());
    record.set_lineage(lineage_.value());
    for (const EntryPtr& entry : tail_) *record.add_tail() = *entry;
    out.Put(keys::Of(keys::Kind::kAccepted), record.SerializeAsString());
  }
  if (unrecorded_.empty() || (out.empty() && !decisions_wanted)) return;
  std::ranges::move(out.mutations, std::back_inserter(unrecorded_.mutations));
  out.mutations = std::exchange(unrecorded_.mutations, {});
}

void OrderLog::OnSynced() {
  for (; !unsynced_.empty() && unsynced_.front().first <= writes_.synced(); unsynced_.pop_front()) {
    synced_ = unsynced_.front().second;
  }
}

bool OrderLog::Contains(OrderMark mark) const {
  if (mark.index > decided_.end().index) return TailHas(mark);
  return mark.index >= decided_.base().end.index && decided_.MarkAt(mark.index) == mark;
}

bool OrderLog::TailHas(OrderMark mark) const {
  return std::ranges::any_of(tail_, [&](const EntryPtr& entry) { return EndOf(*entry) == mark; });
}

}  // namespace epochcast::core
