#include "core/epoch/eventual_sequence.h"

#include <tuple>

#include "absl/strings/str_cat.h"
#include "core/coverage.h"
#include "core/storage/records.h"

namespace epochcast::core {

EventualSequence::EventualSequence(const KeyValueReader& store)
    : last_ts_(LoadNumber(store, keys::Kind::kEventualTs)) {}

void EventualSequence::CopyFromPeers(const ClusterView& view, Write& out) {
  Start(HighestTs(view.config.peers()), view, out);
}

bool EventualSequence::Step(const ClusterView& view, NodeEffects& out) {
  const auto told = [&] { return std::tuple(entry_.trusted(), entry_.last_ts(), entry_.offering()); };
  const auto before = told();
  const Slot trusted = ChooseTrusted(view, out);
  entry_.set_trusted(trusted.value());
  if (trusted != view.config.self) offering_ = false;

  // Nobody hears of a timestamp before it is synced, and the next waits its turn so that none is skipped.
  if (last_ts_written_ <= view.synced_write) {
    entry_.set_last_ts(last_ts_.value());
    entry_.set_offering(offering_);
    if (last_ts_ && (!epoch_ || epoch_->ts != last_ts_)) {
      epoch_ = Epoch{last_ts_, view.LeaderOf(last_ts_)};
      out.Note(Notice::Level::kDebug,
               absl::StrCat("eventual epoch ", last_ts_.value(), " under ", view.config.NameOf(epoch_->leader)));
    }
    if (trusted == view.config.self) {
      Lead(view, out.write);
    } else if (trusted) {
      Follow(trusted, view, out.write);
    }
  }
  return told() != before;
}

Slot EventualSequence::ChooseTrusted(const ClusterView& view, NodeEffects& out) {
  if (!view.may_promise) return {};
  if (!voting_since_) voting_since_ = view.now;
  const Slot highest = view.voters.highest();
  // Silence says nothing of a higher slot until this node has listened for a lease.
  const Instant listened = *voting_since_ + view.config.lease;
  if (view.now >= listened || highest == view.config.everyone().highest()) return highest;
  out.WakeBy(listened);
  return {};
}

EpochTs EventualSequence::HighestTs(SlotSet peers) const {
  EpochTs highest = last_ts_;
  for (const Slot peer : peers) highest = std::max(highest, EpochTs(peers_[peer].last_ts()));
  return highest;
}

void EventualSequence::Lead(const ClusterView& view, Write& out) {
  if (offering_) {
    // Only a follower can refuse. Jumping over a rival would make both climb for as long as they cannot agree.
    const SlotSet followers =
        view.current.Where([&](Slot peer) { return Slot(peers_[peer].trusted()) == view.config.self; });
    if (HighestTs(followers) == last_ts_) return;
    Reached(RarePath::kEventualLeaderJumped);
  }
  offering_ = true;
  Start(view.OwnTsAbove(HighestTs(view.current)), view, out);
}

void EventualSequence::Follow(Slot leader, const ClusterView& view, Write& out) {
  const internal::EventualEntry& entry = peers_[leader];
  if (entry.offering() && EpochTs(entry.last_ts()) > last_ts_) Start(EpochTs(entry.last_ts()), view, out);
}

void EventualSequence::Start(EpochTs ts, const ClusterView& view, Write& out) {
  last_ts_ = ts;
  last_ts_written_ = view.next_write;
  PutNumber(keys::Kind::kEventualTs, ts.value(), out);
}

}  // namespace epochcast::core
