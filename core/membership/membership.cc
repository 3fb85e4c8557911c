#include "core/membership/membership.h"

#include <algorithm>
#include <cstdint>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "core/check.h"
#include "core/coverage.h"

namespace epochcast::core {

Membership::Membership(Config& config, Lane lane, Timing timing, const KeyValueReader& store, Moment moment)
    : config_(config),
      lane_(lane),
      timing_(timing),
      booted_at_(moment.now),
      members_(config, lane, store, writes_),
      roster_(config, lane, store, writes_, moment),
      wall_micros_(moment.wall_micros),
      next_pulse_(moment.now) {}

Membership::Arrival Membership::Receive(Slot from, const internal::Envelope& envelope, Instant now, NodeEffects& out) {
  if (roster_.TakeChallenge(from, envelope)) Owe(SlotSet::Of(from));
  Peer& peer = peers_[from];
  const Recognition recognition =
      roster_.Admit(from, envelope, /*known_is_heard=*/now < peer.heard_at + config_.lease, out);
  if (recognition == Recognition::kApplicant) applied_at_[from] = now;
  const bool new_boot = recognition == Recognition::kNewBoot || recognition == Recognition::kNewStore;
  if (!new_boot && recognition != Recognition::kSameBoot) return {};
  if (new_boot) peer = {};
  if (recognition == Recognition::kNewStore) applied_at_[from].reset();

  if (ShowsUsReverted(from, envelope)) {
    if (!std::exchange(out.store_is_stale, true)) {
      out.Note(Notice::Level::kWarning,
               absl::StrCat(config_.NameOf(from), " has had messages that this node does not remember sending, as ",
                            "after a revert to a snapshot. It votes again once it has copied from every member"));
    }
    return {.new_boot = new_boot};
  }
  if (envelope.serial() <= peer.report.serial) {
    Reached(RarePath::kLateMessageDropped);
    return {.new_boot = new_boot};
  }
  if (ShowsSenderReverted(from, envelope)) {
    roster_.Condemn(from, out);
    return {};
  }

  const Report before = std::exchange(peer.report, ReportIn(envelope));
  if (before.serial == 0 || envelope.probe() > before.probe) Owe(SlotSet::Of(from));
  // The peer is another boot, or may have listened to another store of this member in between.
  if (envelope.challenge() != before.challenge) census_probe_ = 0;
  peer.heard_at = now;
  if (envelope.wall_micros() > 0)
    peer.clock_ahead_micros = std::min(envelope.wall_micros(), INT64_MAX / 2) - wall_micros_;
  const bool same_cluster = roster_.cluster() && envelope.cluster_id() == roster_.cluster().value();
  return {.new_boot = new_boot,
          .usable = same_cluster,
          .echoes_valid = envelope.known_boot_id() == config_.boot_id.value()};
}

Membership::Report Membership::ReportIn(const internal::Envelope& envelope) const {
  const bool knows_us = envelope.known_boot_id() == config_.boot_id.value();
  const bool hears_our_name = SlotSet::FromBits(envelope.hears()).contains(config_.self);
  Report report{
      .standing = envelope.standing(),
      .reaches = SlotSet::FromBits(envelope.reaches()) & config_.everyone(),
      .hears_us = hears_our_name && knows_us,
      .hears_rival = hears_our_name && !knows_us,
      .shut_out_our_past = knows_us && envelope.known_durably(),
      .stalled = envelope.stalled(),
      .quorate = envelope.quorate(),
      .serial = envelope.serial(),
      .serial_echo = knows_us ? envelope.serial_echo() : 0,
      .probe = envelope.probe(),
      .challenge = envelope.challenge(),
      .generation = envelope.generation(),
      .claims_slot = envelope.claims_slot(),
      .other_lane_learns = envelope.other_lane_learns(),
      .shut_out_by = SlotSet::FromBits(envelope.shut_out_by()),
  };
  for (const Slot slot : config_.everyone()) {
    const int index = static_cast<int>(slot.value()) - 1;
    if (index < envelope.generations_size()) report.generations[slot] = envelope.generations(index);
  }
  return report;
}

// A machine that is reverted with its memory keeps its boot id. But the peer has had a serial that this node has not
// sent or, if it has since got that far again, an echo of one that it has not received.
bool Membership::ShowsUsReverted(Slot from, const internal::Envelope& envelope) const {
  if (envelope.known_boot_id() != config_.boot_id.value()) return false;
  // A learner's boot may be displaced and met again, and then this node rightly remembers nothing of it.
  const bool votes = envelope.standing() == internal::STANDING_VOTER;
  return envelope.serial_echo() > serial_ || (votes && envelope.serial_echoed() > ReportOf(from).serial);
}

// The same, from the other end, for a message that is the sender's latest.
bool Membership::ShowsSenderReverted(Slot from, const internal::Envelope& envelope) const {
  const bool knows_us = envelope.known_boot_id() == config_.boot_id.value();
  return (knows_us && envelope.serial_echo() < ReportOf(from).serial_echo) || roster_.LostWrites(from, envelope);
}

void Membership::OnTableApplied(Slot from, const internal::Envelope& envelope, Instant now) {
  peers_[from].current_at = now;
  peers_[from].applied_version = envelope.members_version();
  peers_[from].voted_when_current = envelope.standing() == internal::STANDING_VOTER;
  if (envelope.known_boot_id() == config_.boot_id.value()) peers_[from].answered = envelope.probe_echo();
}

void Membership::OnSynced(WriteId id) {
  const bool members_were_synced = members_.synced();
  writes_.OnSynced(id);
  if (roster_.OnSynced() || members_.synced() != members_were_synced) Owe(config_.peers());
}

void Membership::OnLinkUp(const std::string& name) {
  const Slot peer = config_.SlotOf(name);
  if (!config_.peers().contains(peer)) return;
  versions_[peer] = 0;
  Owe(SlotSet::Of(peer));
}

void Membership::OnOtherLane(const LaneReport& report, NodeEffects& out) {
  other_lane_ = report;
  if (report.cluster) Adopt(report.members, out);
}

bool Membership::Refresh(Instant now, NodeEffects& out) {
  const SlotSet self = SlotSet::Of(config_.self);
  const SlotSet reached_before = reaches_;
  const auto told = [&] { return std::tuple(hears_, reaches_, stalled_, quorate_ & self); };
  const auto seen = [&] { return std::tuple(current_, voters_, quorate_, applicants_); };
  const auto told_before = told();
  const auto seen_before = seen();

  const auto fresh = [&](Instant since) {
    if (now >= since + config_.lease) return false;
    out.WakeBy(since + config_.lease);
    return true;
  };
  hears_ = config_.peers().Where([&](Slot peer) { return fresh(peers_[peer].heard_at); });
  applicants_ = config_.peers().Where([&](Slot peer) { return applied_at_[peer] && fresh(*applied_at_[peer]); });
  current_ = hears_.Where([&](Slot peer) { return fresh(peers_[peer].current_at); });
  reaches_ = hears_.Where([&](Slot peer) { return ReportOf(peer).hears_us; });

  if (const bool stalled = writes_.writing_since() <= now - timing_.stall_after; stalled != stalled_) {
    stalled_ = stalled;
    out.Note(stalled ? Notice::Level::kWarning : Notice::Level::kInfo,
             absl::StrCat(lane_ == Lane::kControl ? "epoch" : "broadcast", " writes ",
                          stalled ? "are stalled: the disk does not finish a sync" : "are moving again"));
  }
  voters_ = hears_.Where(
      [&](Slot peer) { return ReportOf(peer).standing == internal::STANDING_VOTER && !ReportOf(peer).stalled; });
  if (roster_.standing() == internal::STANDING_VOTER && !stalled_) voters_ = voters_ | self;
  voters_ = voters_ & config_.members.voters();
  quorate_ = hears_.Where([&](Slot peer) { return ReportOf(peer).quorate; });
  if (config_.quorum().IsMajority(voters_ & (reaches_ | self))) quorate_ = quorate_ | self;

  Check(((reaches_ | current_ | voters_ | quorate_) - hears_ - self).empty(), "only a member that is heard counts");

  // A store that has just begun to vote gets as long as any other to find its majority.
  const bool voting = roster_.standing() == internal::STANDING_VOTER;
  inquorate_since_ = !voting || quorate_.contains(config_.self) ? kNever : std::min(inquorate_since_, now);
  cut_off_since_ = !voting || !(quorate_ & (reaches_ | self)).empty() ? kNever : std::min(cut_off_since_, now);

  // A lone founder that others can reach may be a member of theirs that has lost its disk.
  const bool listens_first = config_.peers().empty() && !config_.members[config_.self].address.empty();
  if (!roster_.cluster() && !(listens_first && fresh(booted_at_ + config_.lease))) {
    roster_.FoundIfAllWait(reaches_, Clocks(), out);
  }
  if (roster_.founding().cluster_id() != 0) members_.Record(out.write);
  VoteIfPromoted(out);
  ReviewClaim(now);
  NoteRivals(out);
  NoteLinks(reached_before, out);
  if (told() != told_before) Owe(config_.peers());
  const bool changed = told() != told_before || seen() != seen_before;
  view_changed_ |= changed || now >= next_pulse_;
  return changed;
}

void Membership::TellOtherLane(NodeEffects& out) {
  const bool learns = roster_.standing() == internal::STANDING_LEARNER;
  const uint64_t handed_over = quorate_.contains(config_.self) ? handed_over_ : 0;
  const LaneReport& told = told_other_lane_;
  if (!std::exchange(view_changed_, false) && told.learns == learns && told.handed_over == handed_over &&
      told.members.version() == members_.latest().version()) {
    return;
  }
  LaneReport report{learns, CheckQuorateVoter(), roster_.cluster(), members_.latest(), roster_.store_id(), handed_over};
  if (report != told) out.to_other_lane = told_other_lane_ = std::move(report);
}

absl::Status Membership::CheckQuorateVoter() const {
  absl::Status voter = CheckVoter();
  if (!voter.ok() || (quorate_ & voters_).contains(config_.self)) return voter;
  const SlotSet without = config_.members.voters() - (voters_ & (reaches_ | SlotSet::Of(config_.self)));
  return absl::UnavailableError(absl::StrCat(config_.name(), " reaches too few voters for ",
                                             lane_ == Lane::kControl ? "elections" : "broadcast", ": it is without ",
                                             config_.NamesOf(without)));
}

internal::Standing Membership::StandingOf(Slot member) const {
  if (member == config_.self) return other_lane_.learns ? internal::STANDING_LEARNER : roster_.standing();
  return !hears_.contains(member) || ReportOf(member).other_lane_learns ? internal::STANDING_LEARNER
                                                                        : ReportOf(member).standing;
}

void Membership::NoteLinks(SlotSet reached_before, NodeEffects& out) const {
  if (reaches_ == reached_before) return;
  const char* link = lane_ == Lane::kControl ? "control" : "replicate";
  for (const Slot peer : reaches_ - reached_before) {
    out.Note(Notice::Level::kInfo, absl::StrCat(link, " link to ", config_.NameOf(peer), " is up"));
  }
  for (const Slot peer : reached_before - reaches_) {
    out.Note(Notice::Level::kWarning,
             absl::StrCat(link, " link to ", config_.NameOf(peer),
                          " is down: ", hears_.contains(peer) ? "it does not hear us" : "silent for a lease"));
  }
}

// A store that has only just died is still heard, but its last message is older than any of its successor's.
void Membership::NoteRivals(NodeEffects& out) {
  noted_rivals_ = noted_rivals_ & applicants_;
  for (const Slot peer : (applicants_ & hears_) - noted_rivals_) {
    if (lane_ != Lane::kControl || peers_[peer].heard_at <= *applied_at_[peer]) continue;
    noted_rivals_.insert(peer);
    out.Note(Notice::Level::kWarning, absl::StrCat("two processes claim to be ", config_.NameOf(peer),
                                                   ". This node goes on with the first; stop the other"));
  }
}

SlotSet Membership::TakeDue(Instant now, NodeEffects& out) {
  if (now >= next_pulse_) {
    Owe(config_.peers());
    next_pulse_ = now + timing_.pulse;
  }
  out.WakeBy(next_pulse_);
  return roster_.booted() ? std::exchange(owed_, {}) & config_.peers() : SlotSet();
}

void Membership::Address(Slot to, internal::Envelope& envelope) {
  Check(config_.peers().contains(to), "messages go to other members only");
  const Report& report = ReportOf(to);
  const bool stranger = !hears_.contains(to) || applicants_.contains(to);
  roster_.Address(to, /*with_history=*/stranger || !report.shut_out_our_past, envelope);
  envelope.set_serial(++serial_);
  envelope.set_serial_echo(report.serial);
  envelope.set_serial_echoed(report.serial_echo);
  envelope.set_hears(hears_.bits());
  envelope.set_reaches(reaches_.bits());
  envelope.set_quorate(quorate_.contains(config_.self));
  envelope.set_stalled(stalled_);
  envelope.set_other_lane_learns(other_lane_.learns);
  envelope.set_probe(probe_);
  // Otherwise this node could answer, restart, and go on under the configuration before.
  if (members_.synced()) envelope.set_probe_echo(report.probe);
  AddMembers(/*whole=*/stranger || !roster_.cluster() || versions_[to] < members_.latest().version(), envelope);
  if (roster_.learning()) {
    envelope.set_claims_slot(claims_slot_);
    envelope.set_shut_out_by(ShutOutBy().bits());
  }
  if (stranger || report.standing != internal::STANDING_VOTER) {
    roster_.ListGenerations(envelope);
    envelope.set_wall_micros(wall_micros_);
  }
}

absl::Status Membership::CheckVoter() const {
  if (absl::Status role = members_.CheckRole(); !role.ok() || roster_.standing() == internal::STANDING_VOTER)
    return role;
  const auto unavailable = [&](const auto&... cause) {
    return absl::UnavailableError(absl::StrCat(config_.name(), cause...));
  };
  if (roster_.standing() == internal::STANDING_LEARNER) return unavailable(" is a learner", WhyLearning());
  const SlotSet missing = config_.peers() - reaches_;
  if (!roster_.strangers().empty()) {
    return unavailable(" does not start from the same backup as ", config_.NamesOf(roster_.strangers()),
                       "; restore every member from one backup, or start a single replacement empty");
  }
  if (missing.empty()) return unavailable(" is founding the cluster");
  return unavailable(" is in no cluster yet, and founding needs every member. It waits for ", config_.NamesOf(missing),
                     ". If they have a cluster without it, `epochcast members add` lets it in");
}

absl::Status Membership::CheckConnected(Instant now) const {
  const absl::Status voter = CheckVoter();
  return voter.ok() ? CheckInTouch(now) : voter;
}

absl::Status Membership::CheckInTouch(Instant now) const {
  if (stalled_) return absl::UnavailableError(absl::StrCat("the disk of ", config_.name(), " has stalled"));
  return now - config_.lease < cut_off_since_ ? absl::OkStatus() : NoMajority();
}

absl::Status Membership::CheckQuorate(Instant now) const {
  if (absl::Status connected = CheckConnected(now); !connected.ok()) return connected;
  return now - config_.lease < inquorate_since_ ? absl::OkStatus() : NoMajority();
}

absl::Status Membership::NoMajority() const {
  const SlotSet lost = (applicants_ - voters_) |
                       hears_.Where([&](Slot peer) { return ReportOf(peer).standing == internal::STANDING_LEARNER; });
  if (config_.quorum().IsMajority(lost)) {
    return absl::UnavailableError(absl::StrCat(config_.name(), " has no majority: ", config_.NamesOf(lost),
                                               " have lost their stores. Put their disks back. If those are gone for "
                                               "good, start one of them with --join-without, naming the rest"));
  }
  return absl::UnavailableError(
      absl::StrCat(config_.name(), " has no majority: it needs ", config_.quorum().size(), " of ",
                   config_.members.voters().size(), " members, and is without ",
                   config_.NamesOf((config_.peers() & config_.members.voters()) - (reaches_ & voters_))));
}

}  // namespace epochcast::core
