#include "core/configuration.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "epochcast/internal/records.pb.h"

namespace epochcast::core {
namespace {

// Far more than a member raises its eventual timestamps by before its slot has had two more holders.
constexpr uint64_t kEventualMargin = 1 << 16;
constexpr size_t kMostFormerNames = 32;

}  // namespace

Configuration::Configuration(std::initializer_list<std::string> founders) {
  for (const std::string& name : founders) AddFounder(name);
}

Configuration Configuration::FromRecord(const internal::ConfigurationRecord& record) {
  Configuration configuration;
  configuration.version_ = record.version();
  configuration.previous_version_ = record.previous_version();
  configuration.former_names_.assign(record.former_names().begin(), record.former_names().end());
  for (const Slot slot : SlotSet::All()) {
    if (std::cmp_greater(slot.value(), record.members_size())) break;
    const auto& member = record.members(static_cast<int>(slot.value()) - 1);
    configuration.members_[slot] = {.name = member.name(),
                                    .address = member.address(),
                                    .since = member.since(),
                                    .store_ids = {member.store_ids().begin(), member.store_ids().end()},
                                    .order_start = EpochTs(member.order_start()),
                                    .eventual_start = EpochTs(member.eventual_start())};
    if (internal::Role_IsValid(member.role())) configuration.SetRole(slot, static_cast<Role>(member.role()));
  }
  if (configuration.everyone_.contains(Slot(record.subject()))) configuration.subject_ = Slot(record.subject());
  return configuration;
}

void Configuration::ToRecord(internal::ConfigurationRecord& record) const {
  record.set_version(version_);
  record.set_previous_version(previous_version_);
  record.set_subject(subject_.value());
  record.mutable_former_names()->Add(former_names_.begin(), former_names_.end());
  const Slot last_used = SlotSet::All().Where([&](Slot slot) { return members_[slot].since != 0; }).highest();
  for (Slot slot(1); slot <= last_used; ++slot) {
    const Member& member = members_[slot];
    internal::ConfigurationRecord::Member& out = *record.add_members();
    out.set_name(member.name);
    out.set_address(member.address);
    out.set_role(static_cast<internal::Role>(member.role));
    out.set_since(member.since);
    out.mutable_store_ids()->Add(member.store_ids.begin(), member.store_ids.end());
    out.set_order_start(member.order_start.value());
    out.set_eventual_start(member.eventual_start.value());
  }
}

Slot Configuration::AddFounder(std::string name, std::string address) {
  Check(version_ == 1 && size() < kSlots, "only the first configuration takes founders");
  const Slot slot = everyone_.highest() + 1;
  members_[slot] = {.name = std::move(name), .address = std::move(address), .since = version_};
  SetRole(slot, Role::kVoter);
  return slot;
}

Configuration Configuration::WithNewcomer(std::string name, std::string address, EpochTs order_ts,
                                          EpochTs clock) const {
  Check(!subject_ && size() < kSlots && !SlotOf(name), "a newcomer waits for its turn, and has a name of its own");
  const Slot slot = *(SlotSet::All() - everyone_).begin();
  Configuration next = Next(slot);
  Member& member = next.members_[slot] = {std::move(name), std::move(address)};
  member.since = next.version_;
  if (members_[slot].since != 0) {
    member.order_start = order_ts;
    // The slot's last holder may have raised its eventual timestamps where nobody saw it.
    member.eventual_start = clock;
    for (const Slot other : SlotSet::All()) {
      member.eventual_start = std::max(member.eventual_start, members_[other].eventual_start + kEventualMargin);
    }
  }
  next.SetRole(slot, Role::kNewcomer);
  return next;
}

Configuration Configuration::Promoted(std::vector<uint64_t> store_ids) const {
  Check(!newcomers().empty(), "only a newcomer is promoted");
  Configuration next = Next(subject_);
  next.members_[subject_].store_ids = std::move(store_ids);
  next.SetRole(subject_, Role::kVoter);
  return next;
}

Configuration Configuration::Without(Slot slot) const {
  const bool cancels = newcomers().contains(slot);
  Check(cancels || (!subject_ && voters_.contains(slot) && voters_.size() > 1), "a removal waits, and leaves a voter");
  Configuration next = Next(cancels ? Slot() : slot);
  cancels ? next.Vacate(slot) : next.SetRole(slot, Role::kLeaving);
  return next;
}

Configuration Configuration::Completed() const {
  Check(subject_ && newcomers().empty(), "only a change of the voters is completed");
  Configuration next = Next({});
  if (members_[subject_].role == Role::kLeaving) next.Vacate(subject_);
  return next;
}

Configuration Configuration::Reissued(uint64_t lowest) const {
  Configuration next = Next(subject_);
  next.version_ = std::max(version_, lowest) + 1;
  return next;
}

Configuration Configuration::Alone(Slot slot) const {
  Configuration alone;
  alone.members_[slot] = members_[slot];
  alone.SetRole(slot, Role::kLeaving);
  return alone;
}

Slot Configuration::SlotOf(const std::string& name) const {
  return everyone_.Where([&](Slot slot) { return members_[slot].name == name; }).highest();
}

bool Configuration::WasMember(const std::string& name) const { return std::ranges::count(former_names_, name) != 0; }

SlotSet Configuration::HeldByOthersIn(const Configuration& other) const {
  return SlotSet::All().Where(
      [&](Slot slot) { return members_[slot].name != other[slot].name || members_[slot].since != other[slot].since; });
}

SlotSet Configuration::newcomers() const {
  return subject_ && members_[subject_].role == Role::kNewcomer ? SlotSet::Of(subject_) : SlotSet();
}

Quorum Configuration::former_quorum() const {
  if (!subject_ || !newcomers().empty()) return quorum();
  return Quorum(voters_.contains(subject_) ? voters_ - SlotSet::Of(subject_) : voters_ | SlotSet::Of(subject_));
}

std::vector<std::string> Configuration::names() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (const Slot slot : everyone_) names.push_back(members_[slot].name);
  return names;
}

Configuration Configuration::Next(Slot subject) const {
  Configuration next = *this;
  next.previous_version_ = next.version_++;
  next.subject_ = subject;
  return next;
}

// A vacant slot remembers that it was used, and where its timestamps began.
void Configuration::Vacate(Slot slot) {
  Member& member = members_[slot];
  std::erase(former_names_, member.name);
  if (former_names_.size() >= kMostFormerNames) former_names_.erase(former_names_.begin());
  former_names_.push_back(member.name);
  member = {.since = member.since, .eventual_start = member.eventual_start};
  SetRole(slot, Role::kVacant);
}

void Configuration::SetRole(Slot slot, Role role) {
  members_[slot].role = role;
  role == Role::kVacant ? everyone_.erase(slot) : everyone_.insert(slot);
  role == Role::kVoter ? voters_.insert(slot) : voters_.erase(slot);
}

}  // namespace epochcast::core
