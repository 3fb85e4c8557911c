#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "core/epoch/cluster_view.h"
#include "core/epoch/promise.h"
#include "core/epoch/stance.h"
#include "core/storage/key_value.h"

namespace epochcast::core {

// Names one candidate on this node, and rises with each. 0 in the cluster's own election.
using Ticket = Number<struct TicketTag>;

// What a node stands for while it is a candidate.
struct Bid {
  Ticket ticket;
  Duration lease{};
  Holder holder;
  ClaimId claim;
  Move move;
};

struct Lease {
  EpochTs ts;
  Instant until;
};

// The highest timestamps of folded names, any of which may have been this election's.
struct Forgotten {
  EpochTs here;
  EpochTs by_peers;  // Starting above this spares a new name a refusal.
};

// One node's part in one leased election (E3 to E6). A leader holds the lease while a majority has promised to
// acknowledge no other holder. Everything here follows from the peers' stances and the time, so Step may run at any
// moment.
class Election {
 public:
  explicit Election(std::string key) : key_(std::move(key)) {}

  // Takes up a stored election as if its promise had just been made.
  void Recover(const internal::ElectionRecord& record, Instant now);
  // Takes up a name that may have been used before, though never above `ts`.
  void StartAbove(EpochTs ts);
  // For a learner: takes over whatever its lost disk may have promised.
  void CopyFromPeers(const ClusterView& view, Write& out);
  // Takes over the highest timestamp of `peers` at the next step. Returns the longest lease that they or this node
  // store.
  Duration RaiseToPeers(SlotSet peers, EpochTs their_forgotten);
  bool raising() const { return record_.last_ts < raised_ts_; }
  // Forgets the members that had these slots. `view` must still describe them.
  void Vacate(SlotSet slots, const ClusterView& view);
  // Erases the election from the store, and returns the timestamp that the node must go on remembering.
  EpochTs Fold(Write& out);

  void SetStance(Slot peer, std::optional<Stance> stance);
  void ForgetAcknowledgement(Slot peer) {
    if (peers_[peer]) peers_[peer]->acknowledged = {};
  }
  const Stance& StanceOf(Slot peer) const;
  // An equal value that the election already has, or else this one. Values may be large, and rarely differ.
  Holder Share(Holder value);

  // Comes before each choice of a bid, and so before each step.
  void LearnWhatIsOver(const ClusterView& view);
  // An offer stands until its lease lapses or `bid` has another ticket, so keep the bid while a grant runs.
  void Step(const ClusterView& view, const Bid* bid, Forgotten forgotten, Write& out);
  // Lengthens a running lease by the latest echoes, at far less cost than a step. False if none runs.
  bool Renew(const ClusterView& view);

  // Whether this node or a peer has a running promise to the claim that `bid` asks to move.
  bool Backs(const Bid& bid, const ClusterView& view) const;
  // A move is offered only once: an acknowledgement from before its release must never count again.
  bool HasSpent(const Bid& bid) const { return bid.move && bid.ticket == last_move_ && !offer_; }
  // The client took a grant while its old lease ran, which proves that the epoch has had no successor.
  void OnMoveTaken(Ticket ticket);
  // The holder of `ts` has stopped its work, so promises to it end, whichever hosts they were made through.
  void OnResigned(EpochTs ts) { over_ts_ = std::max(over_ts_, ts); }
  bool IsOver(EpochTs ts) const { return ts <= over_ts_; }
  bool KnowsWasHeld(EpochTs ts) const { return ts == record_.shown_ts || ts == over_ts_ + 1; }

  void CountClients(size_t clients) { stance_.clients = static_cast<uint32_t>(clients); }

  const Stance& stance() const { return stance_; }
  std::optional<Lease> lease() const;
  // The epoch that watchers see.
  const std::optional<Sighting>& shown() const { return shown_; }
  // When time alone next changes something.
  Instant deadline() const { return deadline_; }
  bool writing() const { return static_cast<bool>(written_); }
  bool offering() const { return offer_.has_value(); }
  // A promise, an offer or a write runs here, or a peer is at work in it.
  bool busy() const { return busy_; }
  bool HasStances(SlotSet peers) const;

 private:
  struct Record {
    Binding binding() const { return {promised.ts, claim}; }

    EpochTs last_ts;
    EpochTs shown_ts;
    OfferId promised;
    Duration lease{};
    ClaimId claim;
  };
  struct OwnOffer {
    Offer offer;
    Ticket ticket;
    bool held = false;
    Instant held_until = kLongAgo;
  };

  bool Before(Instant deadline, const ClusterView& view);
  bool SpokeRecently(Slot peer, const ClusterView& view);
  bool Bound(const ClusterView& view) { return Before(promise_.until(), view) || offer_; }
  bool promise_synced() const { return synced_.promised == record_.promised; }

  void Raise(const ClusterView& view, Write& out);
  void ReviewOffer(const ClusterView& view, const Bid* bid);
  void CountAcknowledgements(const ClusterView& view);
  void ReviewPromise(const ClusterView& view);
  bool NoPeerIsBound(const ClusterView& view) const;
  void OfferMove(const ClusterView& view, const Bid& bid, Write& out);
  std::optional<Sighting> SightFirstHand(const ClusterView& view);
  std::optional<Sighting> FindIncumbent(const ClusterView& view, std::optional<Sighting> first_hand);
  Slot HighestCandidate(const ClusterView& view, bool stands) const;
  void Lead(const ClusterView& view, const Bid& bid, EpochTs above, Write& out);
  void Follow(Slot leader, const ClusterView& view, Write& out);
  void Show(const std::optional<Sighting>& incumbent, EpochTs forgotten, const ClusterView& view, Write& out);
  void MakeOffer(const Offer& offer, Ticket ticket, const ClusterView& view, Write& out);
  bool PromiseTo(OfferId id, const Offer& offer, const ClusterView& view, Write& out);
  void ErasePromise(const ClusterView& view, Write& out);
  void Release();
  void GiveWay();
  void Store(const ClusterView& view, Write& out);

  // The record changes only while no write of it is pending, so it is either `synced_` or one step ahead.
  Record record_;
  Record synced_;
  WriteId written_;
  bool stored_ = false;

  // It is to `record_.binding()`. While it is renewing, each heartbeat from its host extends it.
  Promise promise_;
  bool renewing_ = false;
  Instant quiet_until_ = kLongAgo;
  std::optional<OwnOffer> offer_;
  Ticket last_move_;
  EpochTs over_ts_;
  EpochTs raised_ts_;

  Stance stance_;
  std::optional<Sighting> shown_;
  Instant deadline_ = kNever;
  bool busy_ = false;

  const std::string key_;
  std::weak_ptr<const std::string> latest_value_;
  BySlot<std::unique_ptr<Stance>> peers_;  // Most slots are vacant, and there are thousands of elections.
};

}  // namespace epochcast::core
