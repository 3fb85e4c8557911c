#include "core/membership/member_list.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/coverage.h"
#include "core/storage/records.h"

namespace epochcast::core {
namespace {

std::string KeyOf(Lane lane) { return keys::Of(keys::Kind::kMembers, lane); }

}  // namespace

std::optional<Configuration> StoredMembers(const KeyValueReader& store, Lane lane) {
  const auto record = Load<internal::MembersRecord>(store, KeyOf(lane));
  return record.has_latest() ? std::optional(Configuration::FromRecord(record.latest())) : std::nullopt;
}

void StoreMembers(const Configuration& members, Lane lane, Write& out) {
  internal::MembersRecord record;
  members.ToRecord(*record.mutable_latest());
  out.Put(KeyOf(lane), record.SerializeAsString());
}

MemberList::MemberList(Config& config, Lane lane, const KeyValueReader& store, const WriteSequence& writes)
    : config_(config),
      lane_(lane),
      writes_(writes),
      given_(config.members),
      given_join_without_(config.join_without),
      latest_(given_) {
  const auto record = Load<internal::MembersRecord>(store, KeyOf(lane));
  if (!record.has_latest()) return;
  recorded_in_ = WriteId();
  latest_ = Configuration::FromRecord(record.latest());
  const Configuration former = Configuration::FromRecord(record.removed_from());
  if (const Slot self = former.SlotOf(config.name())) {
    config_.members = former;
    config_.self = self;
  }
  Apply(record.has_removed_from() ? Slot() : latest_.SlotOf(config.name()));
}

SlotSet MemberList::Adopt(const Configuration& next, bool has_voted) {
  const Configuration before = config_.members;
  const Slot self_before = config_.self;
  const Slot named = next.SlotOf(config_.name());
  const bool same_member = named == self_before && next[named].since == before[self_before].since;
  latest_ = next;
  ++revision_;
  recorded_in_.reset();
  Apply(same_member || !has_voted ? named : Slot());
  if (removed_) Reached(RarePath::kLearnedOfOwnRemoval);
  return config_.self == self_before ? before.HeldByOthersIn(config_.members) : SlotSet::All();
}

// `self` is 0 for a node that is no member any more.
void MemberList::Apply(Slot self) {
  removed_ = !self;
  config_.members = removed_ ? config_.members.Alone(config_.self) : latest_;
  if (!removed_) config_.self = self;
  config_.join_without = config_.peers().Where(
      [&](Slot peer) { return given_join_without_.contains(given_.SlotOf(config_.NameOf(peer))); });
}

void MemberList::Record(Write& out) {
  if (recorded_in_) return;
  recorded_in_ = writes_.next();
  internal::MembersRecord record;
  latest_.ToRecord(*record.mutable_latest());
  if (removed_) config_.members.ToRecord(*record.mutable_removed_from());
  out.Put(KeyOf(lane_), record.SerializeAsString());
}

Configuration MemberList::AsDialled() const {
  Configuration dialled = latest_;
  for (const Slot slot : latest_.everyone()) {
    const Slot given = given_.SlotOf(latest_[slot].name);
    if (given && !given_[given].address.empty()) dialled.SetAddress(slot, given_[given].address);
  }
  return dialled;
}

absl::Status MemberList::CheckRole() const {
  const auto unavailable = [&](const auto&... cause) {
    return absl::UnavailableError(absl::StrCat(config_.name(), cause...));
  };
  if (removed_) {
    return unavailable(" was removed from its cluster, whose members are now ", absl::StrJoin(latest_.names(), ", "),
                       ". Stop it. To add it again, start it with an empty data directory");
  }
  if (role() == Configuration::Role::kLeaving) return unavailable(" is leaving the cluster");
  if (role() == Configuration::Role::kNewcomer) return unavailable(" is being added, and is still copying");
  return absl::OkStatus();
}

}  // namespace epochcast::core
