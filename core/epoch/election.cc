#include "core/epoch/election.h"

#include <algorithm>

#include "core/check.h"
#include "core/coverage.h"

namespace epochcast::core {

void Election::Recover(const internal::ElectionRecord& record, Instant now) {
  record_ = synced_ = {EpochTs(record.last_ts()), EpochTs(record.shown_ts()), OfferId::FromRecord(record.promised()),
                       Duration(std::min<uint64_t>(record.lease_micros(), kMaxLease.count())), ClaimId(record.claim())};
  stored_ = true;
  quiet_until_ = now + record_.lease;
  promise_.Begin(record_.promised);
  promise_.Extend(quiet_until_);
  // The store does not say which hosts a claim has had since.
  if (record_.claim) promise_.MoveTo({});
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
  record_.claim = {};
  quiet_until_ = view.now + record_.lease;
  promise_.Begin({});
  promise_.Extend(quiet_until_);
  Store(view, out);
}

Duration Election::RaiseToPeers(SlotSet peers, EpochTs their_forgotten) {
  Duration longest = record_.lease;
  for (const Slot peer : peers) {
    raised_ts_ = std::max(raised_ts_, peers_[peer] ? peers_[peer]->last_ts : their_forgotten);
    longest = std::max(longest, StanceOf(peer).lease);
  }
  return longest;
}

void Election::Raise(const ClusterView& view, Write& out) {
  if (!raising() || writing()) return;
  Reached(RarePath::kTimestampHandedOver);
  // This node counts itself for its own offer, as no follower would from now on.
  if (offer_ && !offer_->held && offer_->offer.moves == 0) Release();
  record_.last_ts = raised_ts_;
  Store(view, out);
}

void Election::Vacate(SlotSet slots, const ClusterView& view) {
  // The host has had the echo of its last heartbeat.
  if (const Slot host = promise_.host().leader; slots.contains(host) && std::exchange(renewing_, false)) {
    promise_.Extend(view.peers[host].current_at + record_.lease);
  }
  for (const Slot slot : SlotSet::All()) {
    std::unique_ptr<Stance>& stance = peers_[slot];
    if (slots.contains(slot)) stance.reset();
    if (stance && stance->sighting && slots.contains(stance->sighting->leader)) stance->sighting->leader = {};
  }
}

EpochTs Election::Fold(Write& out) {
  if (std::exchange(stored_, false)) out.Erase(key_);
  const EpochTs last_ts = record_.last_ts;
  record_ = synced_ = {};
  raised_ts_ = {};
  promise_.Begin({});
  stance_ = {};
  return last_ts;
}

void Election::SetStance(Slot peer, std::optional<Stance> stance) {
  if (!stance) return peers_[peer].reset();
  if (stance->offer) stance->offer->holder = Share(std::move(stance->offer->holder));
  if (stance->sighting) stance->sighting->holder = Share(std::move(stance->sighting->holder));
  peers_[peer] = std::make_unique<Stance>(*std::move(stance));
}

const Stance& Election::StanceOf(Slot peer) const {
  static const Stance kAbsent;
  return peers_[peer] ? *peers_[peer] : kAbsent;
}

Holder Election::Share(Holder value) {
  if (!value || value->empty()) return nullptr;
  if (Holder latest = latest_value_.lock(); latest && *latest == *value) return latest;
  latest_value_ = value;
  return value;
}

void Election::Step(const ClusterView& view, const Bid* bid, Forgotten forgotten, Write& out) {
  const Slot self = view.config.self;
  deadline_ = kNever;
  if (written_ && written_ <= view.synced_write) {
    synced_ = record_;
    written_ = {};
  }
  ReviewOffer(view, bid);
  Raise(view, out);
  ReviewPromise(view);
  if (bid != nullptr && bid->move && !offer_) OfferMove(view, *bid, out);

  const std::optional<Sighting> first_hand = SightFirstHand(view);
  const std::optional<Sighting> incumbent = FindIncumbent(view, first_hand);
  const bool stands = bid != nullptr && !bid->move && view.voters.contains(self) && !Before(quiet_until_, view);
  const Slot trusted = incumbent ? incumbent->leader : HighestCandidate(view, stands);

  if (offer_ && trusted != self) {
    Reached(offer_->held ? RarePath::kHostGaveWay : RarePath::kOfferAbandoned);
    GiveWay();
  }
  renewing_ = false;
  if (trusted == self) {
    if (!incumbent) Lead(view, *bid, forgotten.by_peers, out);
  } else if (trusted && view.may_promise) {
    Follow(trusted, view, out);
  }
  Show(incumbent, forgotten.here, view, out);
  const bool bound = Bound(view);
  if (!bound && !trusted && bid == nullptr) ErasePromise(view, out);

  stance_ = {
      .candidate = stands,
      .trusted = trusted,
      .last_ts = synced_.last_ts,
      .lease = synced_.lease,
      .offer = offer_ && promise_synced() ? std::optional(offer_->offer) : std::nullopt,
      .acknowledged = renewing_ && promise_synced() ? promise_.host() : OfferId(),
      .sighting = first_hand,
      .bound = bound ? std::optional(record_.binding()) : std::nullopt,
      .over_ts = over_ts_,
  };
  const SlotSet at_work =
      view.current.Where([&](Slot peer) { return StanceOf(peer).candidate || StanceOf(peer).offer; });
  busy_ = bound || incumbent || writing() || !at_work.empty();
}

bool Election::Renew(const ClusterView& view) {
  if (!offer_ || !offer_->held || view.now >= offer_->held_until) return false;
  CountAcknowledgements(view);
  return true;
}

bool Election::Backs(const Bid& bid, const ClusterView& view) const {
  const Binding wanted{bid.move.ts, bid.claim};
  if (IsOver(wanted.ts)) return false;
  if (record_.binding() == wanted && record_.lease == bid.lease && (offer_ || view.now < promise_.until())) return true;
  const auto backs = [&](Slot peer) { return StanceOf(peer).bound == wanted && StanceOf(peer).lease == bid.lease; };
  return !view.current.Where(backs).empty();
}

void Election::OnMoveTaken(Ticket ticket) {
  if (offer_ && offer_->ticket == ticket && offer_->held) offer_->offer.holding = true;
}

std::optional<Lease> Election::lease() const {
  if (!offer_ || !offer_->held) return std::nullopt;
  return Lease{offer_->offer.ts, offer_->held_until};
}

bool Election::HasStances(SlotSet peers) const {
  return !peers.Where([&](Slot peer) { return peers_[peer] != nullptr; }).empty();
}

// Whether `deadline` is still ahead. If so, the election wants a step then.
bool Election::Before(Instant deadline, const ClusterView& view) {
  if (view.now >= deadline) return false;
  deadline_ = std::min(deadline_, deadline);
  return true;
}

// Whether the peer's stance is known to be under a lease old. The time of receipt cannot show that.
bool Election::SpokeRecently(Slot peer, const ClusterView& view) {
  return Before(view.peers[peer].table_as_of + LessDrift(view.config.lease), view);
}

// An epoch that was held has ended every lower one. That stays true, so it may be passed on without limit.
void Election::LearnWhatIsOver(const ClusterView& view) {
  for (const Slot peer : view.config.peers()) over_ts_ = std::max(over_ts_, StanceOf(peer).over_ts);
}

void Election::ReviewOffer(const ClusterView& view, const Bid* bid) {
  if (!offer_) return;
  // A lapse comes before any new acknowledgement counts: another may have held the lease in between.
  if (offer_->held && view.now >= offer_->held_until) {
    Reached(RarePath::kLeaseLapsed);
    return Release();
  }
  if (IsOver(offer_->offer.ts)) return Release();
  if (bid == nullptr || bid->ticket != offer_->ticket) return bid != nullptr && bid->move ? GiveWay() : Release();
  if (promise_synced()) CountAcknowledgements(view);
}

void Election::CountAcknowledgements(const ClusterView& view) {
  // A promise runs from its maker's receipt of a heartbeat, and the lease from the sending, so the lease ends first.
  const Slot self = view.config.self;
  Check(promise_.host().leader == self, "a node counts itself only while its promise is to its own offer");
  const SlotSet promised = view.config.everyone().Where(
      [&](Slot member) { return member == self || StanceOf(member).acknowledged == promise_.host(); });
  const Instant sent_at = view.config.quorum().Reached(
      promised, kLongAgo, [&](Slot member) { return member == self ? view.now : view.peers[member].echoed; });
  offer_->held_until = std::max(offer_->held_until, sent_at + LessDrift(offer_->offer.lease));
  offer_->held = Before(offer_->held_until, view);
  if (!offer_->held) return;
  if (offer_->offer.moves == 0) offer_->offer.holding = true;
  over_ts_ = std::max(over_ts_, offer_->offer.ts - 1);
}

void Election::ReviewPromise(const ClusterView& view) {
  const OfferId& host = promise_.host();
  if (view.config.peers().contains(host.leader)) {
    const ClusterView::Peer& leader = view.peers[host.leader];
    if (renewing_) promise_.Extend(leader.current_at + record_.lease);
    // Only the boot that made an offer knows that its grants are over.
    if (view.now < promise_.host_until() && leader.boot == host.boot && StanceOf(host.leader).HasReleased(host.ts)) {
      promise_.EndHostsShare();
      Reached(view.now < promise_.until() ? RarePath::kEarlierHostOutlastedRelease : RarePath::kPromiseReleased);
    }
  }
  if (!record_.promised.ts || offer_) return;
  if (view.now < promise_.until()) {
    const bool over = IsOver(record_.promised.ts);
    if (!over && !(view.now < quiet_until_ && NoPeerIsBound(view))) return;
    Reached(over ? RarePath::kPromiseFoundOver : RarePath::kStoredPromiseUnbacked);
    promise_.End();
  }
  quiet_until_ = kLongAgo;
}

// Whatever grant a stored promise backs, its host or another voter is bound to it too. So a node that slept through a
// resignation, which the others have since forgotten, still finds out. One peer might be the newcomer to a cluster of
// one.
bool Election::NoPeerIsBound(const ClusterView& view) const {
  const SlotSet free = view.current.Where([&](Slot peer) {
    const std::optional<Binding>& bound = StanceOf(peer).bound;
    return view.peers[peer].vouches && (!bound || (bound->ts && bound->ts != record_.promised.ts));
  });
  return free.size() > 1 && free == view.config.peers();
}

void Election::OfferMove(const ClusterView& view, const Bid& bid, Write& out) {
  // A move that cannot win would only take the old host's majority.
  const bool able = (view.voters & view.quorate).contains(view.config.self);
  if (!able || HasSpent(bid) || !Backs(bid, view)) return;
  MakeOffer({bid.move.ts, bid.lease, /*holding=*/false, bid.holder, bid.claim, bid.move.count}, bid.ticket, view, out);
  if (!offer_) return;
  Reached(RarePath::kMoveOffered);
  last_move_ = bid.ticket;
}

std::optional<Sighting> Election::SightFirstHand(const ClusterView& view) {
  std::optional<Sighting> latest;
  for (const Slot peer : view.config.peers()) {
    const std::optional<Offer>& offer = StanceOf(peer).offer;
    if (!offer || (!offer->holding && offer->moves == 0) || IsOver(offer->ts)) continue;
    if (latest && latest->rank() >= Move{offer->ts, offer->moves}) continue;
    if (!Before(view.peers[peer].current_at + offer->lease, view)) continue;
    latest = Sighting{peer,           offer->ts,   offer->holder, offer->holding && SpokeRecently(peer, view),
                      offer->holding, offer->moves};
  }
  return latest;
}

std::optional<Sighting> Election::FindIncumbent(const ClusterView& view, std::optional<Sighting> first_hand) {
  std::optional<Sighting> latest = std::move(first_hand);
  for (const Slot peer : view.current) {
    const std::optional<Sighting>& seen = StanceOf(peer).sighting;
    if (!seen || !seen->leader || seen->leader == view.config.self || IsOver(seen->ts)) continue;
    if (latest && (latest->rank() > seen->rank() || (latest->rank() == seen->rank() && latest->recent))) continue;
    // A new host's stance from before the move looks like a release.
    if ((seen->moves == 0 || view.current.contains(seen->leader)) && StanceOf(seen->leader).HasReleased(seen->ts))
      continue;
    Reached(RarePath::kIncumbentKnownSecondHand);
    latest = seen;
    latest->recent &= SpokeRecently(peer, view);
  }
  if (!offer_ || (!offer_->held && offer_->offer.moves == 0)) return latest;

  // A lease that is held here gives way only to its own holder's next move.
  const Offer& own = offer_->offer;
  if (latest && latest->rank() > Move{own.ts, own.moves} && (!offer_->held || latest->ts == own.ts)) return latest;
  return Sighting{view.config.self, own.ts, own.holder, /*recent=*/own.holding, own.holding, own.moves};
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
    if (view.current.Where(refuses).empty()) return;
    Reached(RarePath::kOfferJumped);
    Release();
  }
  above = std::max({above, record_.last_ts, over_ts_});
  for (const Slot peer : view.config.peers()) above = std::max(above, StanceOf(peer).last_ts);
  MakeOffer({view.OwnTsAbove(above), bid.lease, /*holding=*/false, bid.holder, bid.claim}, bid.ticket, view, out);
}

void Election::Follow(Slot leader, const ClusterView& view, Write& out) {
  const std::optional<Offer>& offer = StanceOf(leader).offer;
  if (!offer || IsOver(offer->ts)) return;
  if (offer->ts < record_.last_ts) {
    // The stance reports `last_ts`, which is the refusal. A holder needs no higher one: it has had no successor, or
    // else its client takes no grant.
    if (!offer->holding && offer->moves == 0) return;
    Reached(RarePath::kHolderAcknowledgedBelowLastTs);
  }
  const OfferId id{leader, view.peers[leader].boot, offer->ts, offer->moves};
  if (id != promise_.host() && !PromiseTo(id, *offer, view, out)) return;
  renewing_ = true;
  promise_.Extend(view.peers[leader].current_at + record_.lease);
}

void Election::Show(const std::optional<Sighting>& incumbent, EpochTs forgotten, const ClusterView& view, Write& out) {
  // This node may have shown a later epoch and then folded the name. That is longer ago than a recent sighting.
  const bool no_successor_forgotten = incumbent && (incumbent->recent || incumbent->ts > forgotten);
  if (no_successor_forgotten && incumbent->holding && incumbent->ts > record_.shown_ts && !writing()) {
    record_.shown_ts = incumbent->ts;
    record_.last_ts = std::max(record_.last_ts, incumbent->ts);
    Store(view, out);
  }
  // A late report of an earlier epoch is not shown, nor is one that a restart could forget.
  shown_ = incumbent && incumbent->ts == synced_.shown_ts ? incumbent : std::nullopt;
}

// An offer is this node's promise to itself, so it is made only where that promise can be.
void Election::MakeOffer(const Offer& offer, Ticket ticket, const ClusterView& view, Write& out) {
  const OfferId id{view.config.self, view.config.boot_id, offer.ts, offer.moves};
  if (PromiseTo(id, offer, view, out)) offer_ = OwnOffer{offer, ticket};
}

// False while this node is bound to another holder or to a later move, or cannot store the promise yet.
bool Election::PromiseTo(OfferId id, const Offer& offer, const ClusterView& view, Write& out) {
  Check(!offer_, "a node gives up its own offer before it promises anew");
  if (offer.claim && record_.binding() == Binding{offer.ts, offer.claim} && record_.lease == offer.lease) {
    if (id.moves <= promise_.host().moves && Before(promise_.host_until(), view)) return false;
    promise_.MoveTo(id);
    return true;
  }
  if (Bound(view)) {
    Reached(RarePath::kPromiseBlockedOffer);
    return false;
  }
  if (writing()) return false;
  promise_.Begin(id);
  record_.promised = id;
  record_.claim = offer.claim;
  record_.lease = offer.lease;
  record_.last_ts = std::max(record_.last_ts, id.ts);
  Store(view, out);
  return true;
}

// A restart would otherwise revive a promise that has ended. With a successor in sight, its promise does the same.
void Election::ErasePromise(const ClusterView& view, Write& out) {
  if (record_.lease == Duration::zero() || writing()) return;
  promise_.Begin({});
  record_ = {record_.last_ts, record_.shown_ts};
  Store(view, out);
}

// This node's grants are over. Peers see that in its stance, and end what they promised through it.
void Election::Release() { offer_.reset(); }

// Its grants may still run, so it stays bound, and its stance shows no release until then.
void Election::GiveWay() {
  promise_.Extend(offer_->held_until);
  promise_.MoveTo({});
  offer_.reset();
}

void Election::Store(const ClusterView& view, Write& out) {
  internal::ElectionRecord record;
  record.set_last_ts(record_.last_ts.value());
  record.set_shown_ts(record_.shown_ts.value());
  *record.mutable_promised() = record_.promised.ToRecord();
  record.set_lease_micros(record_.lease.count());
  record.set_claim(record_.claim.value());
  out.Put(key_, record.SerializeAsString());
  written_ = view.next_write;
  stored_ = true;
}

}  // namespace epochcast::core
