#include "core/epoch/epoch_change.h"

#include <algorithm>
#include <tuple>

#include "core/coverage.h"
#include "core/storage/records.h"

namespace epochcast::core {

EpochChange::EpochChange(const KeyValueReader& store, keys::Kind kind)
    : kind_(kind), last_ts_(LoadNumber(store, kind)) {}

bool EpochChange::Step(const Situation& situation, Write& out) {
  const auto told = [&] { return std::tuple(entry_.trusted(), entry_.last_ts(), entry_.offering()); };
  const auto before = told();
  entry_.set_trusted(situation.trusted.value());
  if (situation.trusted != situation.self) offering_ = false;

  // Nobody hears of a timestamp before it is synced, and the next waits its turn so that none is skipped.
  if (last_ts_written_ <= situation.synced_write) {
    entry_.set_last_ts(last_ts_.value());
    entry_.set_offering(offering_);
    if (situation.trusted == situation.self) {
      Lead(situation, out);
    } else if (situation.trusted) {
      Follow(situation, out);
    }
  }
  return told() != before;
}

EpochTs EpochChange::HighestTs(SlotSet peers) const {
  EpochTs highest = last_ts_;
  for (const Slot peer : peers) highest = std::max(highest, EpochTs(peers_[peer].last_ts()));
  return highest;
}

void EpochChange::Lead(const Situation& situation, Write& out) {
  if (offering_ && last_ts_ > situation.start_ts) {
    // Only a follower can refuse. Jumping over a rival would make both climb for as long as they cannot agree.
    const SlotSet followers =
        situation.current.Where([&](Slot peer) { return Slot(peers_[peer].trusted()) == situation.self; });
    if (HighestTs(followers) == last_ts_) return;
    Reached(RarePath::kEventualLeaderJumped);
  }
  offering_ = true;
  Start(TsAbove(std::max(HighestTs(situation.current), situation.start_ts), situation.self), situation.next_write, out);
}

void EpochChange::Follow(const Situation& situation, Write& out) {
  const internal::EventualEntry& entry = peers_[situation.trusted];
  if (entry.offering() && EpochTs(entry.last_ts()) > last_ts_) {
    Start(EpochTs(entry.last_ts()), situation.next_write, out);
  }
}

void EpochChange::Start(EpochTs ts, WriteId write, Write& out) {
  last_ts_ = ts;
  last_ts_written_ = write;
  PutNumber(kind_, ts.value(), out);
}

}  // namespace epochcast::core
