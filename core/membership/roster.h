#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "core/config.h"
#include "core/effects.h"
#include "core/membership/recognition.h"
#include "core/storage/keys.h"
#include "core/write_sequence.h"
#include "epochcast/internal/peer.pb.h"

namespace epochcast::core {

// The durable side of membership on one lane: which cluster this store is in, whether it votes, and which store and
// boot of each peer it listens to. It also stores a count of writes, by which peers notice that some are gone.
class Roster {
 public:
  Roster(const Config& config, Lane lane, const KeyValueReader& store, WriteSequence& writes, Moment moment);

  // Call it for every message, whoever the sender turns out to be. Returns whether there is a new challenge to echo.
  bool TakeChallenge(Slot from, const internal::Envelope& envelope);
  // Shuts out the sender's earlier boots and stores, and joins its cluster if this store has none.
  Recognition Admit(Slot from, const internal::Envelope& envelope, bool known_is_heard, NodeEffects& out);
  // Whether a message that is the latest of the known boot counts fewer writes than an earlier one did.
  bool LostWrites(Slot from, const internal::Envelope& envelope) const;
  // The known boot has gone back in time. It is stale from now on.
  void Condemn(Slot peer, NodeEffects& out);
  // The slot means another member from now on, or none.
  void Vacate(Slot slot);
  // Founds the cluster if that falls to this node, and every peer is among the `reached` and waits for it too.
  void FoundIfAllWait(SlotSet reached, const std::vector<int64_t>& clocks, NodeEffects& out);
  // For a learner that leaves members out: they may know of a later store of this member than the rest do.
  void OutrankUnknownStores(int64_t wall_micros);
  // See FloorAfterLoss. It stores the new lead, and peers take that over.
  EpochTs RaiseFloor(EpochTs highest, const std::vector<int64_t>& clocks, NodeEffects& out);
  // Call it in the write that completes what a learner has copied.
  void BecomeVoter(NodeEffects& out);
  void Address(Slot to, bool with_history, internal::Envelope& envelope) const;
  void ListGenerations(internal::Envelope& envelope) const;

  // Completes `out.write`, if anything needs writing.
  void FinishWrite(Instant now, NodeEffects& out);
  // Call it when more writes are synced. Returns whether peers should hear of it at once.
  bool OnSynced();

  // These three change only once the change is synced. Until `booted` the node must not speak.
  bool booted() const { return synced_writes_ != 0; }
  internal::Standing standing() const { return standing_; }
  ClusterId cluster() const {
    return ClusterId(standing_ == internal::STANDING_UNSPECIFIED ? 0 : founding_.cluster_id());
  }

  bool learning() const { return standing_ == internal::STANDING_LEARNER && record_.standing() == standing_; }
  bool has_voted() const { return record_.standing() == internal::STANDING_VOTER; }
  // An empty store can learn any cluster's messages. A restored one fits only the cluster made from its backup.
  bool Fits(const internal::Founding& other) const {
    return founding_.backup_id() == 0 || founding_.backup_id() == other.backup_id();
  }
  uint64_t store_id() const { return record_.store_id(); }
  const internal::Founding& founding() const { return founding_; }
  uint64_t generation() const { return record_.generation(); }
  BootId BootOf(Slot peer) const { return BootId(Known(peer).boot().id()); }
  // Peers that start from another backup than this store, or from none.
  SlotSet strangers() const;

 private:
  struct PendingWrite {
    WriteId id;
    uint64_t writes;
    internal::Standing standing;
  };
  struct Peer {
    WriteId met_in;
    BootId stale_boot;
    bool reverted = false;
    bool in_cluster = false;
    std::optional<internal::Founding> start;  // What it would found a cluster from, or has.
  };

  const internal::RosterRecord::Peer& Known(Slot peer) const {
    return record_.peers(static_cast<int>(peer.value()) - 1);
  }
  uint64_t ChallengeFor(Slot peer) const { return config_.boot_id.value() + peers_[peer].met_in.value(); }
  void MakeRoomForPeers();
  void WeighAccusation(Slot from, const internal::Envelope& envelope, Recognition sender, NodeEffects& out);
  void NoteMeeting(Slot from, Recognition recognition, bool replaced, NodeEffects& out);
  void RaiseGeneration(uint64_t generation);
  void RaiseClockLead(uint64_t micros, NodeEffects& out);
  void Join(const internal::Founding& founding, NodeEffects& out);
  void Note(Notice::Level level, std::string text, NodeEffects& out) const;

  const Config& config_;
  const Lane lane_;
  WriteSequence& writes_;
  internal::RosterRecord record_;
  internal::Founding founding_;
  BySlot<Peer> peers_;
  BySlot<uint64_t> challenges_;  // The latest from each peer.
  SlotSet accusers_;             // Peers that take this store for stale.

  bool changed_ = true;
  // Peers' write counts are stored lazily, and storing them counts as no write, or an idle cluster would never rest.
  bool has_new_evidence_ = false;
  Instant next_evidence_write_;

  std::deque<PendingWrite> pending_;
  uint64_t synced_writes_ = 0;
  internal::Standing standing_;
};

}  // namespace epochcast::core
