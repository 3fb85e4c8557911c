#include "core/membership/roster.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "core/check.h"
#include "core/coverage.h"
#include "core/membership/timestamp_floor.h"
#include "core/storage/records.h"

namespace epochcast::core {
namespace {

constexpr int kRememberedBoots = 16;
constexpr Duration kEvidencePeriod = std::chrono::seconds(1);
constexpr uint64_t kLongestClockSkewMicros = 60'000'000;

}  // namespace

Roster::Roster(const Config& config, Lane lane, const KeyValueReader& store, WriteSequence& writes, Moment moment)
    : config_(config),
      lane_(lane),
      writes_(writes),
      record_(Load<internal::RosterRecord>(store, keys::Of(keys::Kind::kRoster, lane))),
      founding_(Load<internal::Founding>(store, keys::Of(keys::Kind::kFounding, lane))),
      next_evidence_write_(moment.now),
      standing_(record_.standing()) {
  if (record_.store_id() == 0) record_.set_store_id(config.boot_id.value());
  MakeRoomForPeers();
  if (record_.boots_size() >= kRememberedBoots) record_.mutable_boots()->DeleteSubrange(0, 1);
  internal::Boot& boot = *record_.add_boots();
  boot.set_id(config.boot_id.value());
  boot.set_first_write(record_.writes() + 1);

  // Format 1 kept a list of every store that was ever replaced.
  record_.DiscardUnknownFields();
  if (founding_.cluster_id() != 0) return;
  for (internal::RosterRecord::Peer& known : *record_.mutable_peers()) known.set_provisional(true);
}

void Roster::MakeRoomForPeers() {
  while (std::cmp_less(record_.peers_size(), config_.everyone().highest().value())) record_.add_peers();
}

void Roster::Vacate(Slot slot) {
  MakeRoomForPeers();
  const int index = static_cast<int>(slot.value()) - 1;
  if (index < record_.peers_size()) record_.mutable_peers(index)->Clear();
  peers_[slot] = {.met_in = writes_.next()};
  challenges_[slot] = 0;
  accusers_.erase(slot);
  changed_ = true;
}

bool Roster::TakeChallenge(Slot from, const internal::Envelope& envelope) {
  return std::exchange(challenges_[from], envelope.challenge()) != envelope.challenge();
}

Recognition Roster::Admit(Slot from, const internal::Envelope& envelope, bool known_is_heard, NodeEffects& out) {
  const bool same_cluster = founding_.cluster_id() != 0 && envelope.cluster_id() == founding_.cluster_id();
  if (founding_.cluster_id() != 0 && envelope.cluster_id() != 0 && !same_cluster) return Recognition::kUnproven;
  Peer& peer = peers_[from];
  if (peer.reverted && BootId(envelope.boot_id()) == BootOf(from)) return Recognition::kStale;

  internal::RosterRecord::Peer& known = *record_.mutable_peers(static_cast<int>(from.value()) - 1);
  const auto footing = [&] { return std::pair(known.provisional(), known.generation()); };
  const auto footing_before = footing();
  const bool was_settled = known.store_id() != 0 && !known.provisional();
  const uint64_t writes_before = known.writes();
  const bool fresh = envelope.challenge_echo() == ChallengeFor(from);
  const Recognition recognition = Meet(envelope, {fresh, same_cluster, known_is_heard}, known);
  if (recognition == Recognition::kUnproven) return recognition;
  if (recognition == Recognition::kApplicant) {
    Reached(RarePath::kApplicantKeptWaiting);
    peer.in_cluster &= envelope.cluster_id() != 0;
    return recognition;
  }
  WeighAccusation(from, envelope, recognition, out);
  if (recognition == Recognition::kStale) {
    Reached(RarePath::kStaleBootRefused);
    peer.stale_boot = BootId(envelope.boot_id());
    return recognition;
  }
  Check(known.generation() >= footing_before.second, "a member's generation never falls");
  if (recognition != Recognition::kSameBoot || footing() != footing_before) {
    NoteMeeting(from, recognition, /*replaced=*/recognition == Recognition::kNewStore && was_settled, out);
  }
  has_new_evidence_ |= known.writes() != writes_before;

  peer.in_cluster = envelope.cluster_id() != 0;
  if (same_cluster) {
    RaiseClockLead(envelope.clock_lead_micros(), out);
    const int self = static_cast<int>(config_.self.value()) - 1;
    if (self < envelope.generations_size()) RaiseGeneration(envelope.generations(self));
  } else if (founding_.cluster_id() == 0 && envelope.has_founding()) {
    peer.start = envelope.founding();
    if (peer.in_cluster && Fits(envelope.founding()) && envelope.founding().cluster_id() == envelope.cluster_id()) {
      Join(envelope.founding(), out);
    }
  }
  return recognition;
}

void Roster::NoteMeeting(Slot from, Recognition recognition, bool replaced, NodeEffects& out) {
  if (recognition == Recognition::kNewBoot) Reached(RarePath::kPeerRebooted);
  if (replaced) {
    Reached(RarePath::kPeerReplaced);
    Note(Notice::Level::kInfo, absl::StrCat(config_.NameOf(from), " has a new store, and its old one is shut out"),
         out);
  }
  if (recognition != Recognition::kSameBoot) peers_[from] = {};
  peers_[from].met_in = writes_.next();
  changed_ = true;
}

bool Roster::LostWrites(Slot from, const internal::Envelope& envelope) const {
  // Only a fresh message is sure to be later than what an earlier boot of this node heard.
  return envelope.challenge_echo() == ChallengeFor(from) && envelope.synced_writes() < Known(from).writes();
}

void Roster::Condemn(Slot peer, NodeEffects& out) {
  peers_[peer].reverted = true;
  out.Note(Notice::Level::kWarning,
           absl::StrCat(config_.NameOf(peer), " has forgotten what it said, as a machine does ",
                        "that is reverted to a snapshot. It must copy again before it votes"));
}

void Roster::OutrankUnknownStores(int64_t wall_micros) { RaiseGeneration(std::max<int64_t>(wall_micros, 0)); }

void Roster::RaiseGeneration(uint64_t generation) {
  if (!learning() || generation <= record_.generation()) return;
  record_.set_generation(generation);
  changed_ = true;
}

EpochTs Roster::RaiseFloor(EpochTs highest, const std::vector<int64_t>& clocks, NodeEffects& out) {
  const TimestampFloor floor =
      FloorAfterLoss(std::max(highest, EpochTs(founding_.start_ts())), founding_.clock_lead_micros(), clocks);
  if (lane_ == Lane::kControl && floor.clock_lead_micros - founding_.clock_lead_micros() > kLongestClockSkewMicros) {
    out.Note(
        Notice::Level::kWarning,
        "a clock is or was wrong, so fencing tokens are now ahead of the time. Set the clocks right and take a new "
        "backup: restoring an older one could make tokens go back");
  }
  RaiseClockLead(floor.clock_lead_micros, out);
  return floor.ts;
}

void Roster::RaiseClockLead(uint64_t micros, NodeEffects& out) {
  if (micros <= founding_.clock_lead_micros()) return;
  founding_.set_clock_lead_micros(micros);
  out.write.Put(keys::Of(keys::Kind::kFounding, lane_), founding_.SerializeAsString());
}

// A stale store may take sound members for stale. So a voter doubts a sender that itself seems
// stale, unless a majority accepts that sender, or more members accuse it than may have lost their disks. Two nodes
// that only doubted each other would stay apart for good.
void Roster::WeighAccusation(Slot from, const internal::Envelope& envelope, Recognition sender, NodeEffects& out) {
  accusers_ = accusers_ - SlotSet::Of(from);
  if (envelope.stale_boot_id() != config_.boot_id.value()) return;
  accusers_.insert(from);
  const bool doubtful = sender == Recognition::kStale && !envelope.quorate();
  const bool outnumbered = config_.quorum().Blocks(accusers_);
  if (doubtful && !outnumbered && record_.standing() == internal::STANDING_VOTER) return;
  if (std::exchange(out.store_is_stale, true)) return;
  out.Note(Notice::Level::kWarning,
           absl::StrCat(config_.NameOf(from), " has seen this store ahead of where it is, or replaced. ",
                        "It votes again once it has copied from every member"));
}

SlotSet Roster::strangers() const {
  return config_.peers().Where(
      [&](Slot peer) { return peers_[peer].start && peers_[peer].start->backup_id() != founding_.backup_id(); });
}

void Roster::FoundIfAllWait(SlotSet reached, const std::vector<int64_t>& clocks, NodeEffects& out) {
  if (founding_.cluster_id() != 0 || config_.self != Slot(1)) return;
  if (config_.members.version() != 1 || config_.members.size() > kMaxMembers) return;
  const SlotSet waiting = reached.Where([&](Slot peer) { return peers_[peer].start && !peers_[peer].in_cluster; });
  if (waiting - strangers() != config_.peers()) return;

  const EpochTs start_ts = founding_.backup_id() == 0 ? EpochTs() : RaiseFloor({}, clocks, out);
  internal::Founding founding = founding_;
  founding.set_start_ts(start_ts.value());
  founding.set_cluster_id(record_.store_id());
  founding.add_store_ids(record_.store_id());
  for (const Slot peer : config_.peers()) founding.add_store_ids(Known(peer).store_id());
  Join(founding, out);
}

void Roster::Join(const internal::Founding& founding, NodeEffects& out) {
  Check(founding_.cluster_id() == 0, "a store joins one cluster only");
  founding_ = founding;
  const bool founder = absl::c_linear_search(founding.store_ids(), record_.store_id());
  record_.set_standing(founder ? internal::STANDING_VOTER : internal::STANDING_LEARNER);
  out.write.Put(keys::Of(keys::Kind::kFounding, lane_), founding_.SerializeAsString());
  Note(Notice::Level::kInfo,
       absl::StrCat(founder ? "founded cluster " : "joining as a learner: cluster ",
                    absl::Hex(founding.cluster_id(), absl::kZeroPad16)),
       out);
}

void Roster::BecomeVoter(NodeEffects& out) {
  Check(learning(), "only a learner becomes a voter");
  Reached(RarePath::kLearnerJoined);
  record_.set_standing(internal::STANDING_VOTER);
  changed_ = true;
  out.Note(Notice::Level::kInfo, lane_ == Lane::kControl
                                     ? "copied the members' timestamps: this node counts in elections"
                                     : "copied the members' logs: this node counts for broadcast");
}

void Roster::Address(Slot to, bool with_history, internal::Envelope& envelope) const {
  Check(booted(), "a boot is synced before any peer hears of it");
  const Peer& peer = peers_[to];
  envelope.set_cluster_id(cluster().value());
  envelope.set_store_id(record_.store_id());
  envelope.set_boot_id(config_.boot_id.value());
  envelope.set_standing(standing_);
  envelope.set_synced_writes(synced_writes_);
  envelope.set_known_boot_id(BootOf(to).value());
  envelope.set_known_durably(peer.met_in <= writes_.synced() && !Known(to).provisional());
  envelope.set_stale_boot_id((peer.reverted ? BootOf(to) : peer.stale_boot).value());
  envelope.set_generation(record_.generation());
  envelope.set_clock_lead_micros(founding_.clock_lead_micros());
  envelope.set_challenge(ChallengeFor(to));
  envelope.set_challenge_echo(challenges_[to]);
  if (with_history) *envelope.mutable_boots() = record_.boots();
  // Between joining and its sync, this node neither waits for a cluster nor is in one.
  const bool joining = founding_.cluster_id() != cluster().value();
  if (!joining && (!cluster() || !peer.in_cluster)) *envelope.mutable_founding() = founding_;
}

void Roster::ListGenerations(internal::Envelope& envelope) const {
  for (const internal::RosterRecord::Peer& known : record_.peers()) envelope.add_generations(known.generation());
}

void Roster::FinishWrite(Instant now, NodeEffects& out) {
  const bool counts = changed_ || !out.write.empty();
  if (!counts && !(has_new_evidence_ && now >= next_evidence_write_)) return;
  if (counts) record_.set_writes(record_.writes() + 1);
  out.write.Put(keys::Of(keys::Kind::kRoster, lane_), record_.SerializeAsString());
  out.write.id = writes_.Submit(now);
  pending_.push_back({out.write.id, record_.writes(), record_.standing()});
  changed_ = has_new_evidence_ = false;
  next_evidence_write_ = now + kEvidencePeriod;
}

bool Roster::OnSynced() {
  if (pending_.empty()) return false;
  const internal::Standing standing_before = standing_;
  const SlotSet newly_met =
      config_.peers().Where([&](Slot peer) { return peers_[peer].met_in >= pending_.front().id; });
  const bool first = !booted();
  for (; !pending_.empty() && pending_.front().id <= writes_.synced(); pending_.pop_front()) {
    Check(pending_.front().writes >= synced_writes_, "a store's count of writes never falls");
    synced_writes_ = pending_.front().writes;
    standing_ = pending_.front().standing;
  }
  Check(standing_ >= standing_before, "a standing falls only with a restart");
  return first || standing_ != standing_before || !newly_met.empty();
}

// Both lanes see the same events, and the operator needs each once.
void Roster::Note(Notice::Level level, std::string text, NodeEffects& out) const {
  out.Note(lane_ == Lane::kReplicate ? level : Notice::Level::kDebug, std::move(text));
}

}  // namespace epochcast::core
