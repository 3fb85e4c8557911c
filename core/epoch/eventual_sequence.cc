#include "core/epoch/eventual_sequence.h"

#include <tuple>

#include "absl/strings/str_cat.h"
#include "core/coverage.h"
#include "core/storage/records.h"

namespace epochcast::core {

EventualSequence::EventualSequence(const KeyValueReader& store)
    : last_ts_(LoadNumber(store, keys::Kind::kEventualTs)) {}

void EventualSequence::CopyFromPeers(const Surroundings& around, Write& out) {
  Start(HighestTs(around.config.peers()), around, out);
}

bool EventualSequence::Step(const Surroundings& around, NodeEffects& out) {
  const auto told = [&] { return std::tuple(entry_.trusted(), entry_.last_ts(), entry_.offering()); };
  const auto before = told();
  const Rank trusted = ChooseTrusted(around, out);
  entry_.set_trusted(trusted.value());
  if (trusted != around.config.self) offering_ = false;

  // Nobody hears of a timestamp before it is synced, and the next waits its turn so that none is skipped.
  if (last_ts_written_ <= around.synced_write) {
    entry_.set_last_ts(last_ts_.value());
    entry_.set_offering(offering_);
    if (last_ts_ && (!epoch_ || epoch_->ts != last_ts_)) {
      epoch_ = Epoch{last_ts_, around.LeaderOf(last_ts_)};
      out.Note(Notice::Level::kDebug,
               absl::StrCat("eventual epoch ", last_ts_.value(), " under ", around.config.NameOf(epoch_->leader)));
    }
    if (trusted == around.config.self) {
      Lead(around, out.write);
    } else if (trusted) {
      Follow(trusted, around, out.write);
    }
  }
  return told() != before;
}

Rank EventualSequence::ChooseTrusted(const Surroundings& around, NodeEffects& out) {
  if (!around.may_promise) return {};
  if (!voting_since_) voting_since_ = around.now;
  const Rank highest = around.voters.highest();
  // Silence says nothing of a higher rank until this node has listened for a lease.
  const Instant listened = *voting_since_ + around.config.lease;
  if (around.now >= listened || highest == around.config.everyone().highest()) return highest;
  out.WakeBy(listened);
  return {};
}

EpochTs EventualSequence::HighestTs(RankSet peers) const {
  EpochTs highest = last_ts_;
  for (const Rank peer : peers) highest = std::max(highest, EpochTs(peers_[peer].last_ts()));
  return highest;
}

void EventualSequence::Lead(const Surroundings& around, Write& out) {
  if (offering_) {
    // Only a follower can refuse. Jumping over a rival would make both climb for as long as they cannot agree.
    const RankSet followers =
        around.current.Where([&](Rank peer) { return Rank(peers_[peer].trusted()) == around.config.self; });
    if (HighestTs(followers) == last_ts_) return;
    Reached(RarePath::kEventualLeaderJumped);
  }
  offering_ = true;
  Start(around.OwnTsAbove(HighestTs(around.current)), around, out);
}

void EventualSequence::Follow(Rank leader, const Surroundings& around, Write& out) {
  const internal::EventualEntry& entry = peers_[leader];
  if (entry.offering() && EpochTs(entry.last_ts()) > last_ts_) Start(EpochTs(entry.last_ts()), around, out);
}

void EventualSequence::Start(EpochTs ts, const Surroundings& around, Write& out) {
  last_ts_ = ts;
  last_ts_written_ = around.next_write;
  PutNumber(keys::Kind::kEventualTs, ts.value(), out);
}

}  // namespace epochcast::core
