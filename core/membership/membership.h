#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/config.h"
#include "core/effects.h"
#include "core/membership/member_list.h"
#include "core/membership/roster.h"
#include "core/write_sequence.h"
#include "epochcast/internal/peer.pb.h"

namespace epochcast::core {

// One lane's place in the cluster: whom it hears and reaches, who votes, and which peers are due a message.
// It reads and writes every envelope.
class Membership {
 public:
  struct Timing {
    Duration pulse;        // The longest silence towards a peer.
    Duration stall_after;  // The longest that a healthy disk takes over a write.
  };
  struct Arrival {
    bool new_boot = false;      // Forget all that the sender has said before.
    bool usable = false;        // The rest of the message is for this cluster, and is the sender's latest.
    bool echoes_valid = false;  // The sender was talking to this boot.
  };
  // What a new configuration voids.
  struct Change {
    SlotSet gone;      // These slots now mean another member, or none.
    SlotSet outdated;  // These peers last spoke more than a step before it.
  };

  Membership(Config& config, Lane lane, Timing timing, const KeyValueReader& store, Moment moment);

  // Comes first for each message, and adopts the sender's configuration if that is later. Returns the sender's slot, or
  // 0 if the rest of the message is not to be read.
  Slot Introduce(const std::string& name, const internal::Envelope& envelope, NodeEffects& out);
  // `next` is decided. It is ignored unless it is later than the one here.
  void Adopt(const Configuration& next, NodeEffects& out);
  // Call it after those two, and after OnOtherLane.
  std::optional<Change> TakeChange() { return std::exchange(change_, std::nullopt); }

  Arrival Receive(Slot from, const internal::Envelope& envelope, Instant now, NodeEffects& out);
  // The table in that message is applied, so this node knows the sender's state as of then.
  void OnTableApplied(Slot from, const internal::Envelope& envelope, Instant now);
  // A sign of life that says nothing else.
  void KeepHearing(Slot from, Instant now) {
    if (peers_[from].report.serial != 0) peers_[from].heard_at = now;
  }
  void OnSynced(WriteId id);
  void OnLinkUp(const std::string& name);
  void OnOtherLane(const LaneReport& report, NodeEffects& out);
  void OnHandover(uint64_t version) { handed_over_ = version; }
  void OnWallClock(int64_t wall_micros) { wall_micros_ = wall_micros; }
  // Brings the sets below up to `now`, and returns whether any changed.
  bool Refresh(Instant now, NodeEffects& out);

  void Owe(SlotSet peers) { owed_ = owed_ | peers; }
  // The peers to write to now. Each needs an envelope from Address.
  SlotSet TakeDue(Instant now, NodeEffects& out);
  void Address(Slot to, internal::Envelope& envelope);
  // The nodes that have spoken under an old configuration, each with an envelope that tells it the latest.
  std::vector<std::pair<std::string, internal::Envelope>> TakeNotices();
  // Call it in each poll, after Refresh.
  void TellOtherLane(NodeEffects& out);

  // Asks every peer for its state as of now or later, and after it has synced this node's configuration.
  uint64_t Probe();
  bool HasAnswered(Slot peer, uint64_t probe) const { return peers_[peer].answered >= probe; }
  // Whether all of `peers` have shut out this node's past for good, and have each reported after the last of them did.
  // Call it until they have.
  bool TakeCensus(SlotSet peers);
  // Whether a learner has such a report from everyone that it needs one from. Where learners and the members that are
  // left out are a majority, it has none until the operator has named them all.
  bool LearnerHasCensus(Instant now);
  // The members that --join-without names, unless they are heard as voters.
  SlotSet left_out() const;
  // A learner joins on the operator's word, and leases, timestamps and messages may exist that its census does not
  // show: some member is left out, or this one was a majority by itself.
  bool on_trust() const;
  // For such a learner: a timestamp above all those. `highest` is the highest that the census shows.
  EpochTs TimestampFloor(EpochTs highest, NodeEffects& out);

  // This store is a learner in place of one that may have voted, and so needs a census.
  bool recovering() const {
    return roster_.learning() && members_.role() != Configuration::Role::kNewcomer && !members_.removed();
  }

  // UNAVAILABLE, with the cause, unless this store votes.
  absl::Status CheckVoter() const;
  // Also if the disk is stalled, or for a lease neither this node nor one that it reaches has had a majority.
  absl::Status CheckConnected(Instant now) const;
  // The same, for a member that is leaving.
  absl::Status CheckInTouch(Instant now) const;
  // Also if for a lease this node has had no majority of its own.
  absl::Status CheckQuorate(Instant now) const;
  // The same, with no grace.
  absl::Status CheckQuorateVoter() const;

  // These hold peers only.
  SlotSet hears() const { return hears_; }
  SlotSet reaches() const { return reaches_; }
  SlotSet current() const { return current_; }        // Heard, and their tables are known.
  SlotSet applicants() const { return applicants_; }  // A new store speaks for them, and is not listened to yet.
  // These may hold this node too.
  SlotSet voters() const { return voters_; }    // Heard, and not stalled.
  SlotSet quorate() const { return quorate_; }  // Heard, and reaching a majority of voters.

  // The envelope that `peer` sent last.
  struct Report {
    internal::Standing standing = internal::STANDING_UNSPECIFIED;
    SlotSet reaches;
    bool hears_us = false;
    bool hears_rival = false;  // Another process under this member's name.
    bool shut_out_our_past = false;
    bool stalled = false;
    bool quorate = false;
    uint64_t serial = 0;
    uint64_t serial_echo = 0;
    uint64_t probe = 0;
    uint64_t challenge = 0;
    uint64_t generation = 0;
    bool claims_slot = false;
    bool other_lane_learns = false;
    SlotSet shut_out_by;
    BySlot<uint64_t> generations;
  };
  const Report& ReportOf(Slot peer) const { return peers_[peer].report; }
  Instant CurrentAt(Slot peer) const { return peers_[peer].current_at; }
  uint64_t next_serial() const { return serial_ + 1; }
  bool stalled() const { return stalled_; }
  bool owes() const { return !owed_.empty(); }
  Instant booted_at() const { return booted_at_; }
  // For this node, a peer that is heard, or an applicant. A member is a learner while either of its lanes is.
  internal::Standing StandingOf(Slot member) const;
  const LaneReport& other_lane() const { return other_lane_; }
  const WriteSequence& writes() const { return writes_; }
  const Config& config() const { return config_; }
  const MemberList& members() const { return members_; }
  Roster& roster() { return roster_; }
  const Roster& roster() const { return roster_; }

 private:
  struct Peer {
    Report report;
    Instant heard_at = kLongAgo;
    Instant current_at = kLongAgo;
    uint64_t answered = 0;
    uint64_t applied_version = 0;  // Of its configuration, when it was last current.
    bool voted_when_current = false;
    int64_t clock_ahead_micros = 0;
  };

  bool Foresee(const internal::Envelope& envelope);
  bool Reconcile(const std::string& name, const internal::Envelope& envelope, NodeEffects& out);
  void Replace(const Configuration& next);
  void VoteIfPromoted(NodeEffects& out);
  void AddMembers(bool whole, internal::Envelope& envelope) const;

  Report ReportIn(const internal::Envelope& envelope) const;
  bool ShowsUsReverted(Slot from, const internal::Envelope& envelope) const;
  bool ShowsSenderReverted(Slot from, const internal::Envelope& envelope) const;

  SlotSet ShutOutBy() const;
  SlotSet Intact() const;
  SlotSet HearRival() const;
  bool WasMajority(SlotSet members) const;
  bool MayDoWithout(SlotSet lost) const;
  void ReviewClaim(Instant now);
  std::vector<int64_t> Clocks() const;
  std::string WhyLearning() const;

  absl::Status NoMajority() const;
  void NoteLinks(SlotSet reached_before, NodeEffects& out) const;
  void NoteRivals(NodeEffects& out);

  const Config& config_;
  const Lane lane_;
  const Timing timing_;
  const Instant booted_at_;
  WriteSequence writes_;
  MemberList members_;
  Roster roster_;
  BySlot<Peer> peers_;
  BySlot<std::optional<Instant>> applied_at_;
  int64_t wall_micros_;

  BySlot<uint64_t> versions_;  // Of the configuration in each peer's last message.
  ClusterId foreseen_cluster_;
  std::optional<Change> change_;
  std::set<std::string> outdated_;

  SlotSet hears_, reaches_, current_, voters_, quorate_, applicants_;
  SlotSet noted_rivals_;
  bool claims_slot_ = false;
  bool stalled_ = false;
  Instant inquorate_since_ = kNever;
  Instant cut_off_since_ = kNever;

  LaneReport other_lane_;
  uint64_t handed_over_ = 0;
  bool view_changed_ = true;  // Since the other lane was last told.

  SlotSet owed_;
  Instant next_pulse_;
  LaneReport told_other_lane_;
  uint64_t serial_ = 0;
  uint64_t probe_ = 0;
  uint64_t census_probe_ = 0;
  SlotSet census_peers_;
};

}  // namespace epochcast::core
