#include "core/configuration.h"

#include <utility>

#include "core/check.h"

namespace epochcast::core {

Configuration::Configuration(std::initializer_list<std::string> founders) {
  for (const std::string& name : founders) AddFounder(name);
}

Slot Configuration::AddFounder(std::string name) {
  Check(version_ == 1, "only the first configuration takes founders");
  const Slot slot = everyone_.highest() + 1;
  Set(slot, {std::move(name), Role::kVoter});
  return slot;
}

Configuration Configuration::With(Slot slot, Member member) const {
  Configuration next = *this;
  ++next.version_;
  next.Set(slot, std::move(member));
  return next;
}

std::vector<std::string> Configuration::names() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (const Slot slot : everyone_) names.push_back(members_[slot].name);
  return names;
}

void Configuration::Set(Slot slot, Member member) {
  Check(slot && slot.value() <= kMaxMembers, "a member's slot exists");
  everyone_ = everyone_ - SlotSet::Of(slot);
  voters_ = voters_ - SlotSet::Of(slot);
  if (member.role != Role::kVacant) everyone_.insert(slot);
  if (member.role == Role::kVoter) voters_.insert(slot);
  members_[slot] = std::move(member);
}

}  // namespace epochcast::core
