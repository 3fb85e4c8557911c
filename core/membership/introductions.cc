// The part of Membership that brings two nodes to the same configuration, before one counts anything from the other.
#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/coverage.h"
#include "core/membership/membership.h"

namespace epochcast::core {
namespace {

constexpr size_t kMostOutdated = 32;

std::string Describe(const Configuration& members) {
  std::string text = absl::StrCat("the members are ", absl::StrJoin(members.names(), ", "));
  if (!members.subject()) return text;
  const Configuration::Member& subject = members[members.subject()];
  return absl::StrCat(text, "; ", subject.name,
                      subject.role == Configuration::Role::kLeaving    ? " is leaving"
                      : subject.role == Configuration::Role::kNewcomer ? " is new, and copies"
                                                                       : " is new, and votes");
}

}  // namespace

Slot Membership::Introduce(const std::string& name, const internal::Envelope& envelope, NodeEffects& out) {
  const uint64_t own_cluster = roster_.founding().cluster_id();
  if (envelope.cluster_id() == 0) {
    // Founders must have been given the same names. Any other empty node soon hears a member, and takes its slots.
    if (own_cluster == 0 && !members_.latest().HeldByOthersIn(Configuration::FromRecord(envelope.members())).empty()) {
      return {};
    }
  } else if (own_cluster == 0) {
    if (!Foresee(envelope)) return {};
  } else if (envelope.cluster_id() != own_cluster || !Reconcile(name, envelope, out)) {
    return {};
  }
  const Slot from = config_.SlotOf(name);
  if (!config_.peers().contains(from) || envelope.serial() == 0) return {};
  const uint64_t version = envelope.cluster_id() == 0 ? 0 : envelope.members_version();
  if (std::exchange(versions_[from], version) != version) Owe(SlotSet::Of(from));
  return from;
}

// A store that is in no cluster takes the slots of one that names it, and stores them only if it then joins. Returns
// whether to go on with the message.
bool Membership::Foresee(const internal::Envelope& envelope) {
  // Then it stays out, and says why.
  if (!roster_.Fits(envelope.founding())) return true;
  const bool foreseen = foreseen_cluster_ == ClusterId(envelope.cluster_id());
  if (foreseen && envelope.members_version() <= members_.latest().version()) return true;
  const Configuration members = Configuration::FromRecord(envelope.members());
  if (!members.SlotOf(config_.name())) return false;
  foreseen_cluster_ = ClusterId(envelope.cluster_id());
  Replace(members);
  return true;
}

// Returns whether both ends now mean the same member by every slot.
bool Membership::Reconcile(const std::string& name, const internal::Envelope& envelope, NodeEffects& out) {
  if (envelope.members().version() > members_.latest().version()) {
    Adopt(Configuration::FromRecord(envelope.members()), out);
  }
  const Configuration& latest = members_.latest();
  const bool understood = latest.IsRecent(envelope.members_version()) && config_.peers().contains(config_.SlotOf(name));
  if (!understood && envelope.members_version() < latest.version() && outdated_.size() < kMostOutdated) {
    Reached(RarePath::kOutdatedSenderTold);
    outdated_.insert(name);
  }
  return understood;
}

void Membership::Adopt(const Configuration& next, NodeEffects& out) {
  if (roster_.founding().cluster_id() == 0 || next.version() <= members_.latest().version()) return;
  if (next.voters().empty()) return;
  if (!next.IsRecent(members_.latest().version())) Reached(RarePath::kChangesSleptThrough);
  Replace(next);
  members_.Record(out.write);
  if (lane_ != Lane::kReplicate) return;
  out.Note(members_.removed() ? Notice::Level::kWarning : Notice::Level::kInfo,
           members_.removed() ? std::string(members_.CheckRole().message()) : Describe(next));
}

void Membership::Replace(const Configuration& next) {
  const SlotSet gone = members_.Adopt(next, roster_.has_voted());
  for (const Slot slot : gone) {
    roster_.Vacate(slot);
    peers_[slot] = {};
    applied_at_[slot].reset();
    versions_[slot] = 0;
  }
  for (SlotSet* set : {&hears_, &reaches_, &current_, &voters_, &quorate_, &applicants_}) *set = *set - gone;
  if (!change_) change_.emplace();
  change_->gone = change_->gone | gone;
  change_->outdated = config_.peers().Where([&](Slot peer) { return !next.IsRecent(peers_[peer].applied_version); });
  census_probe_ = 0;
  Owe(config_.peers());
}

// A newcomer has no lost promises, so it takes no census. A store that replaces it is not named, and does.
void Membership::VoteIfPromoted(NodeEffects& out) {
  const std::vector<uint64_t>& named = config_.members[config_.self].store_ids;
  if (roster_.learning() && std::ranges::count(named, roster_.store_id()) != 0) {
    Reached(RarePath::kNewcomerPromoted);
    roster_.BecomeVoter(out);
  }
}

void Membership::AddMembers(bool whole, internal::Envelope& envelope) const {
  envelope.set_members_version(members_.latest().version());
  if (whole) members_.latest().ToRecord(*envelope.mutable_members());
}

std::vector<std::pair<std::string, internal::Envelope>> Membership::TakeNotices() {
  std::vector<std::pair<std::string, internal::Envelope>> notices;
  for (const std::string& name : std::exchange(outdated_, {})) {
    internal::Envelope& envelope = notices.emplace_back(name, internal::Envelope()).second;
    envelope.set_cluster_id(roster_.founding().cluster_id());
    AddMembers(/*whole=*/true, envelope);
  }
  return notices;
}

}  // namespace epochcast::core
