#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "core/ids.h"
#include "core/quorum.h"

namespace epochcast::core {

// Who the members of a cluster are. It is a value: a change makes another one, with the next version.
// A member keeps its slot for as long as it is one.
class Configuration {
 public:
  enum class Role {
    kVacant,
    kNewcomer,  // Copies, and counts towards no majority.
    kVoter,
  };
  struct Member {
    bool operator==(const Member&) const = default;

    std::string name;
    Role role = Role::kVacant;
  };

  Configuration() = default;
  Configuration(std::initializer_list<std::string> founders);
  bool operator==(const Configuration&) const = default;

  // Gives the next slot to a voter of the first version. Founders come sorted by name.
  Slot AddFounder(std::string name);
  // The next version, in which `slot` is that member's, or vacant.
  Configuration With(Slot slot, Member member) const;

  uint64_t version() const { return version_; }
  const Member& operator[](Slot slot) const { return members_[slot]; }
  SlotSet everyone() const { return everyone_; }
  Quorum quorum() const { return Quorum(voters_); }
  size_t size() const { return everyone_.size(); }
  // In the order of their slots.
  std::vector<std::string> names() const;

 private:
  void Set(Slot slot, Member member);

  uint64_t version_ = 1;
  BySlot<Member> members_;
  SlotSet everyone_;
  SlotSet voters_;
};

}  // namespace epochcast::core
