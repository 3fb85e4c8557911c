#include "core/broadcast/logs/floor.h"

#include <utility>

#include "core/storage/records.h"

namespace epochcast::core {

Floor::Floor(const KeyValueReader& store, Logs& logs, const OrderLog& order) : logs_(logs), order_(order) {
  const Index index(LoadNumber(store, keys::Kind::kOrderFloor));
  const DecidedLog& decided = order.decided();
  if (index < decided.base().end.index || index > decided.end().index) store.Damaged("the floor is outside the order");
  prefix_ = decided.PrefixAt(index);
  if (!logs.floor().Covers(prefix_.frontier) || !prefix_.frontier.Covers(decided.base().frontier)) {
    store.Damaged("the floor of the order is ahead of that of the logs");
  }
}

void Floor::Raise(Index index, Write& out) {
  if (index <= this->index()) return;
  const DecidedLog& decided = order_.decided();
  // Only whole entries are erased, so what readers never see must not hold one back.
  Prefix whole = decided.PrefixAt(EndOf(*decided.EntryAfter(index - 1)).index);
  MoveTo(whole.last_message.index <= index ? std::move(whole) : decided.PrefixAt(index), out);
}

void Floor::RaiseWithinCut(const Frontier& frontier) { logs_.RaiseFloor(frontier); }

void Floor::Review(Write& out) {
  if (std::exchange(installs_, order_.installs()) != order_.installs()) MoveTo(order_.decided().base(), out);
}

void Floor::MoveTo(Prefix prefix, Write& out) {
  prefix_ = std::move(prefix);
  logs_.RaiseFloor(prefix_.frontier);
  PutNumber(keys::Kind::kOrderFloor, index().value(), out);
}

}  // namespace epochcast::core
