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

void Election::CopyFromPeers(const ClusterView& view, Write& out) {
  for (const Slot peer : view.config.peers()) {
    record_.last_ts = std::max(record_.last_ts, StanceOf(peer).last_ts);
    record_.lease = std::max(record_.lease, StanceOf(peer).lease);
  }
  // A promise to nobody binds against everybody.
  record_.promised = {};
  promised_until_ = quiet_until_ = view.now + record_.lease;
  Store(view, out);
}

EpochTs Election::Fold(Write& out) {
  if (std::exchange(stored_, false)) out.Erase(key_);
  const EpochTs last_ts = record_.last_ts;
  record_ = synced_ = {};
  stance_ = {};
  return last_ts;
}

void Election::Step(const ClusterView& view, const Bid* bid, Forgotten forgotten, Write& out) {
  const Slot self = view.config.self;
  deadline_ = kNever;
  if (written_ && written_ <= view.synced_write) {
    synced_ = record_;
    written_ = {};
  }
  ReviewOffer(view, bid);
  ReviewPromise(view);

  const std::optional<Sighting> first_hand = SightFirstHand(view);
  const std::optional<Sighting> incumbent = FindIncumbent(view, first_hand);
  const bool stands = bid != nullptr && view.voters.contains(self) && !Before(quiet_until_, view);
  const Slot trusted = incumbent ? incumbent->leader : HighestCandidate(view, stands);

  if (offer_ && trusted != self) {
    Reached(RarePath::kOfferAbandoned);
    Release();
  }
  renewing_ = false;
  if (trusted == self) {
    Lead(view, *bid, forgotten.by_peers, out);
  } else if (trusted && view.may_promise) {
    Follow(trusted, view, out);
  }
  Show(incumbent, forgotten.here, view, out);

  const bool promise_synced = synced_.promised == record_.promised;
  stance_ = {
      .candidate = stands,
      .trusted = trusted,
      .last_ts = synced_.last_ts,
      .lease = synced_.lease,
      .offer = offer_ && promise_synced ? std::optional(offer_->offer) : std::nullopt,
      .acknowledged = renewing_ && promise_synced ? record_.promised : OfferId(),
      .sighting = first_hand,
  };
  const SlotSet at_work =
      view.current.Where([&](Slot peer) { return StanceOf(peer).candidate || StanceOf(peer).offer; });
  busy_ = offer_ || incumbent || writing() || !at_work.empty() || view.now < promised_until_;
}

std::optional<Lease> Election::lease() const {
  if (!offer_ || !offer_->offer.holding) return std::nullopt;
  return Lease{offer_->offer.ts, offer_->held_until};
}

bool Election::HasStances(SlotSet peers) const {
  return !peers.Where([&](Slot peer) { return peers_[peer].has_value(); }).empty();
}

const Stance& Election::StanceOf(Slot peer) const {
  static const Stance kAbsent;
  return peers_[peer] ? *peers_[peer] : kAbsent;
}

// Whether `deadline` is still ahead. If so, the election wants a step then.
bool Election::Before(Instant deadline, const ClusterView& view) {
  if (view.now >= deadline) return false;
  deadline_ = std::min(deadline_, deadline);
  return true;
}

// Whether the peer's stance is known to be under a lease old. The time of receipt cannot show that.
bool Election::SpokeRecently(Slot peer, const ClusterView& view) {
  return Before(view.peers[peer].echoed + LessDrift(view.config.lease), view);
}

void Election::ReviewOffer(const ClusterView& view, const Bid* bid) {
  if (!offer_) return;
  // A lapse comes before any new acknowledgement counts: another may have held the lease in between.
  if (offer_->offer.holding && view.now >= offer_->held_until) {
    Reached(RarePath::kLeaseLapsed);
    return Release();
  }
  if (bid == nullptr || bid->call != offer_->call) return Release();
  if (synced_.promised == record_.promised) CountAcknowledgements(view);
}

void Election::CountAcknowledgements(const ClusterView& view) {
  // A promise runs from its maker's receipt of a heartbeat, and the lease from the sending, so the lease ends first.
  const Slot self = view.config.self;
  const SlotSet promised = view.config.everyone().Where(
      [&](Slot member) { return member == self || StanceOf(member).acknowledged == record_.promised; });
  const Instant sent_at = view.config.quorum().Reached(
      promised, kLongAgo, [&](Slot member) { return member == self ? view.now : view.peers[member].echoed; });
  offer_->held_until = std::max(offer_->held_until, sent_at + LessDrift(offer_->offer.lease));
  offer_->offer.holding = Before(offer_->held_until, view);
}

void Election::ReviewPromise(const ClusterView& view) {
  const OfferId& promised = record_.promised;
  if (!view.config.peers().contains(promised.leader)) return;
  const ClusterView::Peer& leader = view.peers[promised.leader];
  if (renewing_) promised_until_ = std::max(promised_until_, leader.current_at + record_.lease);
  // Only the boot that made an offer knows that its grants are over.
  if (view.now < promised_until_ && leader.boot == promised.boot &&
      StanceOf(promised.leader).HasReleased(promised.ts)) {
    Reached(RarePath::kPromiseReleased);
    promised_until_ = kLongAgo;
  }
}

std::optional<Sighting> Election::SightFirstHand(const ClusterView& view) {
  std::optional<Sighting> latest;
  for (const Slot peer : view.config.peers()) {
    const std::optional<Offer>& offer = StanceOf(peer).offer;
    if (!offer || !offer->holding || !Before(view.peers[peer].current_at + offer->lease, view)) continue;
    if (!latest || offer->ts > latest->ts) latest = Sighting{peer, offer->ts, offer->holder, SpokeRecently(peer, view)};
  }
  return latest;
}

std::optional<Sighting> Election::FindIncumbent(const ClusterView& view, std::optional<Sighting> first_hand) {
  if (lease()) return Sighting{view.config.self, offer_->offer.ts, offer_->offer.holder, /*recent=*/true};
  std::optional<Sighting> latest = std::move(first_hand);
  for (const Slot peer : view.current) {
    const std::optional<Sighting>& seen = StanceOf(peer).sighting;
    if (!seen || seen->leader == view.config.self || StanceOf(seen->leader).HasReleased(seen->ts)) continue;
    if (latest && (latest->ts > seen->ts || (latest->ts == seen->ts && latest->recent))) continue;
    Reached(RarePath::kIncumbentKnownSecondHand);
    latest = seen;
    latest->recent &= SpokeRecently(peer, view);
  }
  return latest;
}

Slot Election::HighestCandidate(const ClusterView& view, bool stands) const {
  SlotSet candidates = view.current.Where([&](Slot peer) { return StanceOf(peer).candidate; });
  if (stands) candidates.insert(view.config.self);
  return (candidates & view.quorate).highest();
}

void Election::Lead(const ClusterView& view, const Bid& bid, EpochTs above, Write& out) {
  const Slot self = view.config.self;
  if (offer_) {
    const auto refuses = [&](Slot peer) {
      return StanceOf(peer).trusted == self && StanceOf(peer).last_ts > offer_->offer.ts;
    };
    if (offer_->offer.holding || view.current.Where(refuses).empty()) return;
    Reached(RarePath::kOfferJumped);
    Release();
  }
  if (writing() || Before(promised_until_, view)) return;

  above = std::max(above, record_.last_ts);
  for (const Slot peer : view.config.peers()) above = std::max(above, StanceOf(peer).last_ts);
  offer_ =
      OwnOffer{.offer = {.ts = view.OwnTsAbove(above), .lease = bid.lease, .holder = bid.holder}, .call = bid.call};
  Promise({self, view.config.boot_id, offer_->offer.ts}, bid.lease, view, out);
}

void Election::Follow(Slot leader, const ClusterView& view, Write& out) {
  const std::optional<Offer>& offer = StanceOf(leader).offer;
  if (!offer) return;
  if (offer->ts < record_.last_ts) {
    // The stance reports `last_ts`, which is the refusal. A holder needs no higher one: it has had no successor.
    if (!offer->holding) return;
    Reached(RarePath::kHolderAcknowledgedBelowLastTs);
  }
  if (const OfferId id{leader, view.peers[leader].boot, offer->ts}; id != record_.promised) {
    if (Before(promised_until_, view)) return Reached(RarePath::kPromiseBlockedOffer);
    if (writing()) return;
    Promise(id, offer->lease, view, out);
  }
  renewing_ = true;
  promised_until_ = std::max(promised_until_, view.peers[leader].current_at + record_.lease);
}

void Election::Show(const std::optional<Sighting>& incumbent, EpochTs forgotten, const ClusterView& view, Write& out) {
  // This node may have shown a later epoch and then folded the name. That is longer ago than a recent sighting.
  const bool no_successor_forgotten = incumbent && (incumbent->recent || incumbent->ts > forgotten);
  if (no_successor_forgotten && incumbent->ts > record_.shown_ts && !writing()) {
    record_.shown_ts = incumbent->ts;
    record_.last_ts = std::max(record_.last_ts, incumbent->ts);
    Store(view, out);
  }
  // A late report of an earlier epoch is not shown, nor is one that a restart could forget.
  shown_ = incumbent && incumbent->ts == synced_.shown_ts ? incumbent : std::nullopt;
}

void Election::Promise(OfferId id, Duration lease, const ClusterView& view, Write& out) {
  record_.promised = id;
  record_.lease = lease;
  record_.last_ts = std::max(record_.last_ts, id.ts);
  Store(view, out);
}

// The offer is this node's promise to itself, so both end here. Peers see it leave the table, and end theirs.
void Election::Release() { offer_.reset(); }

void Election::Store(const ClusterView& view, Write& out) {
  internal::ElectionRecord record;
  record.set_last_ts(record_.last_ts.value());
  record.set_shown_ts(record_.shown_ts.value());
  *record.mutable_promised() = record_.promised.ToRecord();
  record.set_lease_micros(record_.lease.count());
  out.Put(key_, record.SerializeAsString());
  written_ = view.next_write;
  stored_ = true;
}

}  // namespace epochcast::core
