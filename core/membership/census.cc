// The part of Membership that decides when a learner knows all that its lost store could have known.
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/membership/membership.h"

namespace epochcast::core {

uint64_t Membership::Probe() {
  Owe(config_.peers());
  return ++probe_;
}

bool Membership::TakeCensus(SlotSet peers) {
  if (std::exchange(census_peers_, peers) != peers || !(peers - ShutOutBy()).empty()) census_probe_ = 0;
  if (census_probe_ == 0 && (peers - ShutOutBy()).empty()) census_probe_ = Probe();
  return census_probe_ != 0 && peers.Where([&](Slot peer) { return !HasAnswered(peer, census_probe_); }).empty();
}

// The peers that listen to no earlier boot or store of this member, and never will again.
SlotSet Membership::ShutOutBy() const {
  return config_.peers().Where([&](Slot peer) {
    const Report& report = ReportOf(peer);
    return report.shut_out_our_past &&
           (!roster_.learning() || report.generations[config_.self] >= roster_.generation());
  });
}

// The peers that last spoke as voters, with a store that nobody knows to be replaced.
SlotSet Membership::Intact() const {
  return config_.peers().Where([&](Slot peer) {
    const auto knows_successor = [&](Slot other) {
      return ReportOf(other).generations[peer] > ReportOf(peer).generation;
    };
    return ReportOf(peer).standing == internal::STANDING_VOTER && hears_.Where(knows_successor).empty();
  });
}

SlotSet Membership::left_out() const {
  return config_.join_without.empty() ? SlotSet() : (config_.join_without & config_.peers()) - (Intact() & hears_);
}

bool Membership::on_trust() const {
  return !config_.join_without.empty() && (!left_out().empty() || WasMajority(SlotSet::Of(config_.self)));
}

bool Membership::WasMajority(SlotSet members) const {
  return config_.members.quorum().IsMajority(members) || config_.members.former_quorum().IsMajority(members);
}

// All that the cluster did, some majority has stored. So only a majority of lost stores can take any of it with them.
bool Membership::MayDoWithout(SlotSet lost) const {
  const SlotSet unnamed = (lost & config_.peers()) - config_.members.newcomers() - left_out();
  return !WasMajority(lost) || (on_trust() && unnamed.empty());
}

// Peers keep a member's old store until the new one claims its slot. A learner that cannot finish does not, so a wrong
// mount shuts nothing out. Nor does a second process under one name.
void Membership::ReviewClaim(Instant now) {
  bool claims = false;
  if (recovering()) {
    const bool on_word = on_trust();
    // A member that may be left out still gets the time to be heard.
    claims = HearRival().empty() && MayDoWithout(config_.everyone() - (Intact() & hears_)) &&
             (!on_word || now >= booted_at_ + 2 * config_.lease);
    if (claims && on_word && !claims_slot_) roster_.OutrankUnknownStores(wall_micros_);
  }
  if (std::exchange(claims_slot_, claims) != claims) Owe(config_.peers());
}

SlotSet Membership::HearRival() const {
  return hears_.Where([&](Slot peer) { return ReportOf(peer).hears_rival; });
}

bool Membership::LearnerHasCensus(Instant now) {
  // Even a member that is left out is asked if it answers, since a stale store keeps its messages. So is a newcomer,
  // which may be alone in knowing that it has been promoted.
  const SlotSet asked = config_.peers() - (left_out() - current_);
  const SlotSet intact = (Intact() - left_out()).Where([&](Slot peer) { return peers_[peer].voted_when_current; });
  // The old store of another learner could go on gathering a majority that has this one's old store in it.
  const SlotSet unsettled = (asked - intact - left_out() - config_.members.newcomers()).Where([&](Slot learner) {
    return !(intact - ReportOf(learner).shut_out_by).empty();
  });
  if (!unsettled.empty()) census_probe_ = 0;
  return unsettled.empty() && TakeCensus(asked) && MayDoWithout(config_.everyone() - intact) &&
         (!on_trust() || now >= booted_at_ + 2 * config_.lease);
}

EpochTs Membership::TimestampFloor(EpochTs highest, NodeEffects& out) {
  return roster_.RaiseFloor(highest, Clocks(), out);
}

std::vector<int64_t> Membership::Clocks() const {
  std::vector<int64_t> clocks = {wall_micros_};
  for (const Slot peer : hears_) clocks.push_back(wall_micros_ + peers_[peer].clock_ahead_micros);
  return clocks;
}

std::string Membership::WhyLearning() const {
  if (!HearRival().empty()) {
    return absl::StrCat(", and another process has its name, according to ", config_.NamesOf(HearRival()),
                        ". Stop one of the two");
  }
  const SlotSet learners = ((hears_ - Intact()) | applicants_) - config_.members.newcomers();
  const SlotSet lost = learners | left_out() | SlotSet::Of(config_.self);
  if (!MayDoWithout(lost)) {
    const SlotSet ahead = (learners & hears_).Where([&](Slot peer) { return ReportOf(peer).claims_slot; });
    if (!ahead.empty()) return absl::StrCat(", and waits until ", config_.NamesOf(ahead), " votes");
    const SlotSet to_name = (lost & config_.peers()).empty() ? config_.peers() : lost & config_.peers();
    return absl::StrCat(
        ". ", config_.NamesOf(lost), " have lost their stores and are a majority, so messages and ",
        "tokens may be lost too. Put their disks back. If those are gone for good, start this node with ",
        "--join-without ", absl::StrReplaceAll(config_.NamesOf(to_name), {{" ", ""}}));
  }
  if (const SlotSet missing = config_.peers() - hears_ - lost; !missing.empty()) {
    return absl::StrCat(", and must copy from every member. It waits for ", config_.NamesOf(missing),
                        "; for one that is gone for good, use --join-without");
  }
  if (lane_ == Lane::kControl && !left_out().empty()) {
    return absl::StrCat(", and waits a minute for any lease that only ", config_.NamesOf(left_out()), " knew of");
  }
  if (const SlotSet deaf = hears_ - reaches_; claims_slot_ && !deaf.empty()) {
    return absl::StrCat(", and is not heard by ", config_.NamesOf(deaf));
  }
  return ", and is still copying from the others";
}

}  // namespace epochcast::core
