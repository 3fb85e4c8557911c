#pragma once

#include <optional>
#include <string>

#include "core/epoch/cluster_view.h"
#include "core/epoch/stance.h"
#include "core/storage/key_value.h"

namespace epochcast::core {

// What a node stands for while it is a candidate.
struct Bid {
  CallId call;  // 0 in the cluster's own election.
  Duration lease{};
  Holder holder;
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

// One node's part in one leased election (E3 to E5). A leader holds the lease while a majority has promised to
// acknowledge nobody else. Everything here follows from the peers' stances and the time, so Step may run at any moment.
class Election {
 public:
  explicit Election(std::string key) : key_(std::move(key)) {}

  // Takes up a stored election as if its promise had just been made.
  void Recover(const internal::ElectionRecord& record, Instant now);
  // Takes up a name that may have been used before, though never above `ts`.
  void StartAbove(EpochTs ts);
  // For a learner: takes over whatever its lost disk may have promised.
  void CopyFromPeers(const ClusterView& view, Write& out);
  // Erases the election from the store, and returns the timestamp that the node must go on remembering.
  EpochTs Fold(Write& out);

  void SetStance(Slot peer, std::optional<Stance> stance) { peers_[peer] = std::move(stance); }

  // An offer stands until its lease lapses or `bid` names another call, so keep the bid while a grant runs.
  void Step(const ClusterView& view, const Bid* bid, Forgotten forgotten, Write& out);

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
    EpochTs last_ts;
    EpochTs shown_ts;
    OfferId promised;
    Duration lease{};
  };
  struct OwnOffer {
    Offer offer;
    CallId call;
    Instant held_until = kLongAgo;
  };

  const Stance& StanceOf(Slot peer) const;
  bool Before(Instant deadline, const ClusterView& view);
  bool SpokeRecently(Slot peer, const ClusterView& view);

  void ReviewOffer(const ClusterView& view, const Bid* bid);
  void CountAcknowledgements(const ClusterView& view);
  void ReviewPromise(const ClusterView& view);
  std::optional<Sighting> SightFirstHand(const ClusterView& view);
  std::optional<Sighting> FindIncumbent(const ClusterView& view, std::optional<Sighting> first_hand);
  Slot HighestCandidate(const ClusterView& view, bool stands) const;
  void Lead(const ClusterView& view, const Bid& bid, EpochTs above, Write& out);
  void Follow(Slot leader, const ClusterView& view, Write& out);
  void Show(const std::optional<Sighting>& incumbent, EpochTs forgotten, const ClusterView& view, Write& out);
  void Promise(OfferId id, Duration lease, const ClusterView& view, Write& out);
  void Release();
  void Store(const ClusterView& view, Write& out);

  const std::string key_;
  BySlot<std::optional<Stance>> peers_;

  // The record changes only while no write of it is pending, so it is either `synced_` or one step ahead.
  Record record_;
  Record synced_;
  WriteId written_;
  bool stored_ = false;

  // The promise is for `record_.promised`. While it is renewing, each heartbeat from that leader extends it.
  Instant promised_until_ = kLongAgo;
  bool renewing_ = false;
  Instant quiet_until_ = kLongAgo;
  std::optional<OwnOffer> offer_;

  Stance stance_;
  std::optional<Sighting> shown_;
  Instant deadline_ = kNever;
  bool busy_ = false;
};

}  // namespace epochcast::core
