#include "core/epoch/election.h"

#include <algorithm>
#include <array>
#include <functional>

#include "core/coverage.h"

namespace epochcast::core {

void Election::Recover(const internal::ElectionRecord& record, Instant now) {
  record_ = synced_ = {EpochTs(record.last_ts()), EpochTs(record.shown_ts()), OfferId::FromRecord(record.promised()),
                       Duration(std::min<uint64_t>(record.lease_micros(), kMaxLease.count()))};
  stored_ = true;
  promised_until_ = quiet_until_ = now + record_.lease;
}

void Election::StartAbove(EpochTs ts) {
  record_.last_ts = std::max(record_.last_ts, ts);
  synced_.last_ts = std::max(synced_.last_ts, ts);
}

void Election::CopyFromPeers(const Surroundings& around, Write& out) {
  for (const Rank peer : around.config.peers()) {
    record_.last_ts = std::max(record_.last_ts, StanceOf(peer).last_ts);
    record_.lease = std::max(record_.lease, StanceOf(peer).lease);
  }
  // A promise to nobody binds against everybody.
  record_.promised = {};
  promised_until_ = quiet_until_ = around.now + record_.lease;
  Store(around, out);
}

EpochTs Election::Fold(Write& out) {
  if (std::exchange(stored_, false)) out.Erase(key_);
  const EpochTs last_ts = record_.last_ts;
  record_ = synced_ = {};
  stance_ = {};
  return last_ts;
}

void Election::Step(const Surroundings& around, const Bid* bid, Forgotten forgotten, Write& out) {
  const Rank self = around.config.self;
  deadline_ = kNever;
  if (written_ && written_ <= around.synced_write) {
    synced_ = record_;
    written_ = {};
  }
  ReviewOffer(around, bid);
  ReviewPromise(around);

  const std::optional<Sighting> first_hand = SightFirstHand(around);
  const std::optional<Sighting> incumbent = FindIncumbent(around, first_hand);
  const bool standing = bid != nullptr && around.voters.contains(self) && !Before(quiet_until_, around);
  const Rank trusted = incumbent ? incumbent->leader : HighestCandidate(around, standing);

  if (offer_ && trusted != self) {
    Reached(RarePath::kOfferAbandoned);
    Release();
  }
  renewing_ = false;
  if (trusted == self) {
    Lead(around, *bid, forgotten.by_peers, out);
  } else if (trusted && around.may_promise) {
    Follow(trusted, around, out);
  }
  Show(incumbent, forgotten.here, around, out);

  const bool promise_synced = synced_.promised == record_.promised;
  stance_ = {
      .candidate = standing,
      .trusted = trusted,
      .last_ts = synced_.last_ts,
      .lease = synced_.lease,
      .offer = offer_ && promise_synced ? std::optional(offer_->offer) : std::nullopt,
      .acknowledged = renewing_ && promise_synced ? record_.promised : OfferId(),
      .sighting = first_hand,
  };
  const RankSet at_work =
      around.current.Where([&](Rank peer) { return StanceOf(peer).candidate || StanceOf(peer).offer; });
  busy_ = offer_ || incumbent || writing() || !at_work.empty() || around.now < promised_until_;
}

std::optional<Lease> Election::lease() const {
  if (!offer_ || !offer_->offer.holding) return std::nullopt;
  return Lease{offer_->offer.ts, offer_->held_until};
}

bool Election::HasStances(RankSet peers) const {
  return !peers.Where([&](Rank peer) { return peers_[peer].has_value(); }).empty();
}

const Stance& Election::StanceOf(Rank peer) const {
  static const Stance kAbsent;
  return peers_[peer] ? *peers_[peer] : kAbsent;
}

// Whether `deadline` is still ahead. If so, the election wants a step then.
bool Election::Before(Instant deadline, const Surroundings& around) {
  if (around.now >= deadline) return false;
  deadline_ = std::min(deadline_, deadline);
  return true;
}

// Whether the peer's stance is known to be under a lease old. The time of receipt cannot show that.
bool Election::SpokeRecently(Rank peer, const Surroundings& around) {
  return Before(around.peers[peer].echoed + LessDrift(around.config.lease), around);
}

void Election::ReviewOffer(const Surroundings& around, const Bid* bid) {
  if (!offer_) return;
  // A lapse comes before any new acknowledgement counts: another may have held the lease in between.
  if (offer_->offer.holding && around.now >= offer_->held_until) {
    Reached(RarePath::kLeaseLapsed);
    return Release();
  }
  if (bid == nullptr || bid->call != offer_->call) return Release();
  if (synced_.promised == record_.promised) CountAcknowledgements(around);
}

void Election::CountAcknowledgements(const Surroundings& around) {
  // A promise runs from its maker's receipt of a heartbeat, and the lease from the sending, so the lease ends first.
  std::array<Instant, kMaxMembers> sent_at{};
  int count = 0;
  sent_at[count++] = around.now;
  for (const Rank peer : around.config.peers()) {
    if (StanceOf(peer).acknowledged == record_.promised) sent_at[count++] = around.peers[peer].echoed;
  }
  if (count >= around.config.majority()) {
    auto* const oldest_needed = sent_at.begin() + around.config.majority() - 1;
    std::nth_element(sent_at.begin(), oldest_needed, sent_at.begin() + count, std::greater());
    offer_->held_until = std::max(offer_->held_until, *oldest_needed + LessDrift(offer_->offer.lease));
  }
  offer_->offer.holding = Before(offer_->held_until, around);
}

void Election::ReviewPromise(const Surroundings& around) {
  const OfferId& promised = record_.promised;
  if (!around.config.peers().contains(promised.leader)) return;
  const Surroundings::Peer& leader = around.peers[promised.leader];
  if (renewing_) promised_until_ = std::max(promised_until_, leader.current_at + record_.lease);
  // Only the boot that made an offer knows that its grants are over.
  if (around.now < promised_until_ && leader.boot == promised.boot &&
      StanceOf(promised.leader).HasReleased(promised.ts)) {
    Reached(RarePath::kPromiseReleased);
    promised_until_ = kLongAgo;
  }
}

std::optional<Sighting> Election::SightFirstHand(const Surroundings& around) {
  std::optional<Sighting> latest;
  for (const Rank peer : around.config.peers()) {
    const std::optional<Offer>& offer = StanceOf(peer).offer;
    if (!offer || !offer->holding || !Before(around.peers[peer].current_at + offer->lease, around)) continue;
    if (!latest || offer->ts > latest->ts)
      latest = Sighting{peer, offer->ts, offer->holder, SpokeRecently(peer, around)};
  }
  return latest;
}

std::optional<Sighting> Election::FindIncumbent(const Surroundings& around, std::optional<Sighting> first_hand) {
  if (lease()) return Sighting{around.config.self, offer_->offer.ts, offer_->offer.holder, /*recent=*/true};
  std::optional<Sighting> latest = std::move(first_hand);
  for (const Rank peer : around.current) {
    const std::optional<Sighting>& seen = StanceOf(peer).sighting;
    if (!seen || seen->leader == around.config.self || StanceOf(seen->leader).HasReleased(seen->ts)) continue;
    if (latest && (latest->ts > seen->ts || (latest->ts == seen->ts && latest->recent))) continue;
    Reached(RarePath::kIncumbentKnownSecondHand);
    latest = seen;
    latest->recent &= SpokeRecently(peer, around);
  }
  return latest;
}

Rank Election::HighestCandidate(const Surroundings& around, bool standing) const {
  RankSet candidates = around.current.Where([&](Rank peer) { return StanceOf(peer).candidate; });
  if (standing) candidates.insert(around.config.self);
  return (candidates & around.quorate).highest();
}

void Election::Lead(const Surroundings& around, const Bid& bid, EpochTs above, Write& out) {
  const Rank self = around.config.self;
  if (offer_) {
    const auto refuses = [&](Rank peer) {
      return StanceOf(peer).trusted == self && StanceOf(peer).last_ts > offer_->offer.ts;
    };
    if (offer_->offer.holding || around.current.Where(refuses).empty()) return;
    Reached(RarePath::kOfferJumped);
    Release();
  }
  if (writing() || Before(promised_until_, around)) return;

  above = std::max(above, record_.last_ts);
  for (const Rank peer : around.config.peers()) above = std::max(above, StanceOf(peer).last_ts);
  offer_ =
      OwnOffer{.offer = {.ts = around.OwnTsAbove(above), .lease = bid.lease, .holder = bid.holder}, .call = bid.call};
  Promise({self, around.config.boot_id, offer_->offer.ts}, bid.lease, around, out);
}

void Election::Follow(Rank leader, const Surroundings& around, Write& out) {
  const std::optional<Offer>& offer = StanceOf(leader).offer;
  if (!offer) return;
  if (offer->ts < record_.last_ts) {
    // The stance reports `last_ts`, which is the refusal. A holder needs no higher one: it has had no successor.
    if (!offer->holding) return;
    Reached(RarePath::kHolderAcknowledgedBelowLastTs);
  }
  if (const OfferId id{leader, around.peers[leader].boot, offer->ts}; id != record_.promised) {
    if (Before(promised_until_, around)) return Reached(RarePath::kPromiseBlockedOffer);
    if (writing()) return;
    Promise(id, offer->lease, around, out);
  }
  renewing_ = true;
  promised_until_ = std::max(promised_until_, around.peers[leader].current_at + record_.lease);
}

void Election::Show(const std::optional<Sighting>& incumbent, EpochTs forgotten, const Surroundings& around,
                    Write& out) {
  // This node may have shown a later epoch and then folded the name. That is longer ago than a recent sighting.
  const bool no_successor_forgotten = incumbent && (incumbent->recent || incumbent->ts > forgotten);
  if (no_successor_forgotten && incumbent->ts > record_.shown_ts && !writing()) {
    record_.shown_ts = incumbent->ts;
    record_.last_ts = std::max(record_.last_ts, incumbent->ts);
    Store(around, out);
  }
  // A late report of an earlier epoch is not shown, nor is one that a restart could forget.
  shown_ = incumbent && incumbent->ts == synced_.shown_ts ? incumbent : std::nullopt;
}

void Election::Promise(OfferId id, Duration lease, const Surroundings& around, Write& out) {
  record_.promised = id;
  record_.lease = lease;
  record_.last_ts = std::max(record_.last_ts, id.ts);
  Store(around, out);
}

// The offer is this node's promise to itself, so both end here. Peers see it leave the table, and end theirs.
void Election::Release() { offer_.reset(); }

void Election::Store(const Surroundings& around, Write& out) {
  internal::ElectionRecord record;
  record.set_last_ts(record_.last_ts.value());
  record.set_shown_ts(record_.shown_ts.value());
  *record.mutable_promised() = record_.promised.ToRecord();
  record.set_lease_micros(record_.lease.count());
  out.Put(key_, record.SerializeAsString());
  written_ = around.next_write;
  stored_ = true;
}

}  // namespace epochcast::core
