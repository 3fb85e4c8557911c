#include "core/membership/membership.h"

#include <tuple>

#include "absl/strings/str_cat.h"
#include "core/check.h"
#include "core/coverage.h"

namespace epochcast::core {

Membership::Membership(const Config& config, Lane lane, Timing timing, const KeyValueReader& store, Moment moment)
    : config_(config),
      lane_(lane),
      timing_(timing),
      booted_at_(moment.now),
      roster_(config, lane, store, writes_, moment),
      next_pulse_(moment.now) {}

Membership::Arrival Membership::Receive(Slot from, const internal::Envelope& envelope, Instant now, NodeEffects& out) {
  if (!config_.peers().contains(from)) return {};
  if (roster_.TakeChallenge(from, envelope)) Owe(SlotSet::Of(from));
  const Recognition recognition = roster_.Admit(from, envelope, out);
  if (recognition == Recognition::kStale || recognition == Recognition::kUnproven) return {};

  Peer& peer = peers_[from];
  const bool new_boot = recognition != Recognition::kSameBoot;
  if (new_boot) {
    peer = {};
    census_probe_ = 0;
  }
  if (envelope.serial() <= peer.report.serial) {
    Reached(RarePath::kLateMessageDropped);
    return {.new_boot = new_boot};
  }
  if (peer.report.serial == 0 || envelope.probe() > peer.report.probe) Owe(SlotSet::Of(from));

  const bool knows_us = envelope.known_boot_id() == config_.boot_id.value();
  peer.heard_at = now;
  peer.report = {
      .standing = envelope.standing(),
      .reaches = SlotSet::FromBits(envelope.reaches()) & config_.everyone(),
      .hears_us = knows_us && SlotSet::FromBits(envelope.hears()).contains(config_.self),
      .shut_out_our_past = knows_us && envelope.known_durably(),
      .stalled = envelope.stalled(),
      .quorate = envelope.quorate(),
      .serial = envelope.serial(),
      .serial_echo = knows_us ? envelope.serial_echo() : 0,
      .probe = envelope.probe(),
  };
  const bool same_cluster = roster_.cluster() && envelope.cluster_id() == roster_.cluster().value();
  return {.new_boot = new_boot, .usable = same_cluster, .echoes_valid = knows_us};
}

void Membership::OnTableApplied(Slot from, const internal::Envelope& envelope, Instant now) {
  peers_[from].current_at = now;
  if (envelope.known_boot_id() == config_.boot_id.value()) peers_[from].answered = envelope.probe_echo();
}

void Membership::OnSynced(WriteId id) {
  writes_.OnSynced(id);
  if (roster_.OnSynced()) Owe(config_.peers());
}

bool Membership::Refresh(Instant now, NodeEffects& out) {
  const SlotSet self = SlotSet::Of(config_.self);
  const SlotSet reached_before = reaches_;
  const auto told = [&] { return std::tuple(hears_, reaches_, stalled_, quorate_ & self); };
  const auto seen = [&] { return std::tuple(current_, voters_, quorate_); };
  const auto told_before = told();
  const auto seen_before = seen();

  const auto fresh = [&](Instant since) {
    if (now >= since + config_.lease) return false;
    out.WakeBy(since + config_.lease);
    return true;
  };
  hears_ = config_.peers().Where([&](Slot peer) { return fresh(peers_[peer].heard_at); });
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
  quorate_ = hears_.Where([&](Slot peer) { return ReportOf(peer).quorate; });
  if (config_.quorum().IsMajority(voters_ & (reaches_ | self))) quorate_ = quorate_ | self;

  Check(((reaches_ | current_ | voters_ | quorate_) - hears_ - self).empty(), "only a member that is heard counts");

  // A store that has just begun to vote gets as long as any other to find its majority.
  const bool voting = roster_.standing() == internal::STANDING_VOTER;
  inquorate_since_ = !voting || quorate_.contains(config_.self) ? kNever : std::min(inquorate_since_, now);
  cut_off_since_ = !voting || !(quorate_ & (reaches_ | self)).empty() ? kNever : std::min(cut_off_since_, now);

  roster_.FoundIfAllWait(reaches_, out);
  NoteLinks(reached_before, out);
  if (told() != told_before) Owe(config_.peers());
  const bool changed = told() != told_before || seen() != seen_before;
  if (changed || now >= next_pulse_) {
    if (const LaneReport report = ReportToOtherLane(); std::exchange(told_other_lane_, report) != report) {
      out.to_other_lane = report;
    }
  }
  return changed;
}

LaneReport Membership::ReportToOtherLane() const {
  LaneReport report{.votes = roster_.standing() == internal::STANDING_VOTER, .quorate = CheckVoter()};
  if (report.votes && !quorate_.contains(config_.self)) report.quorate = NoMajority();
  return report;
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

SlotSet Membership::TakeDue(Instant now, NodeEffects& out) {
  if (now >= next_pulse_) {
    Owe(config_.peers());
    next_pulse_ = now + timing_.pulse;
  }
  out.WakeBy(next_pulse_);
  return roster_.booted() ? std::exchange(owed_, {}) : SlotSet();
}

void Membership::Address(Slot to, internal::Envelope& envelope) {
  Check(config_.peers().contains(to), "messages go to other members only");
  const Report& report = ReportOf(to);
  roster_.Address(to, /*with_history=*/!hears_.contains(to) || !report.shut_out_our_past, envelope);
  envelope.set_serial(++serial_);
  envelope.set_serial_echo(report.serial);
  envelope.set_hears(hears_.bits());
  envelope.set_reaches(reaches_.bits());
  envelope.set_quorate(quorate_.contains(config_.self));
  envelope.set_stalled(stalled_);
  envelope.set_probe(probe_);
  envelope.set_probe_echo(report.probe);
}

uint64_t Membership::Probe() {
  Owe(config_.peers());
  return ++probe_;
}

bool Membership::TakeCensus(SlotSet peers) {
  if (std::exchange(census_peers_, peers) != peers) census_probe_ = 0;
  if (census_probe_ == 0 && CensusLaggards().empty()) census_probe_ = Probe();
  return CensusLaggards().empty();
}

SlotSet Membership::CensusLaggards() const {
  return census_peers_.Where([&](Slot peer) {
    return census_probe_ == 0 ? !ReportOf(peer).shut_out_our_past : !HasAnswered(peer, census_probe_);
  });
}

bool Membership::LearnerHasCensus(Instant now) {
  // A member that may be left out still gets the time to be heard.
  return TakeCensus(config_.peers() - left_out()) && (left_out().empty() || now >= booted_at_ + 2 * config_.lease);
}

absl::Status Membership::CheckVoter() const {
  if (roster_.standing() == internal::STANDING_VOTER) return absl::OkStatus();
  const auto unavailable = [&](const auto&... cause) {
    return absl::UnavailableError(absl::StrCat(config_.NameOf(config_.self), cause...));
  };
  const SlotSet missing = config_.peers() - reaches_;
  if (roster_.standing() == internal::STANDING_LEARNER) {
    if ((missing - left_out()).empty()) return unavailable(" is a learner, and is still copying from the others");
    return unavailable(" is a learner, and must copy from every member. It waits for ",
                       config_.NamesOf(missing - left_out()), "; for one that is gone for good, use --join-without");
  }
  if (!roster_.strangers().empty()) {
    return unavailable(" does not start from the same backup as ", config_.NamesOf(roster_.strangers()),
                       "; restore every member from one backup, or start a single replacement empty");
  }
  if (missing.empty()) return unavailable(" is founding the cluster");
  return unavailable(" is in no cluster yet, and founding needs every member. It waits for ", config_.NamesOf(missing));
}

absl::Status Membership::CheckConnected(Instant now) const {
  if (absl::Status voter = CheckVoter(); !voter.ok()) return voter;
  if (stalled_)
    return absl::UnavailableError(absl::StrCat("the disk of ", config_.NameOf(config_.self), " has stalled"));
  return now - config_.lease < cut_off_since_ ? absl::OkStatus() : NoMajority();
}

absl::Status Membership::CheckQuorate(Instant now) const {
  if (absl::Status connected = CheckConnected(now); !connected.ok()) return connected;
  return now - config_.lease < inquorate_since_ ? absl::OkStatus() : NoMajority();
}

absl::Status Membership::NoMajority() const {
  return absl::UnavailableError(absl::StrCat(
      config_.NameOf(config_.self), " has no majority: it needs ", config_.quorum().size(), " of ",
      config_.members.size(), " members, and is without ", config_.NamesOf(config_.peers() - (reaches_ & voters_))));
}

}  // namespace epochcast::core
