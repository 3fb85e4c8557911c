#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "core/ids.h"
#include "core/quorum.h"

namespace epochcast::internal {
class ConfigurationRecord;
}  // namespace epochcast::internal

namespace epochcast::core {

// Who the members of a cluster are. It is a value: each step of a change makes another one, with the next version.
// One member at a time is the *subject* of a change, and goes through these steps:
//
//   added:    WithNewcomer, Promoted, Completed
//   removed:  Without, Completed
//
// So each change adds or takes one voter, and the majorities before and after it meet.
class Configuration {
 public:
  enum class Role {
    kVacant,
    kNewcomer,  // Copies, and counts towards no majority.
    kVoter,
    kLeaving,  // Counts towards none either, but still answers those that have not heard so.
  };
  // ConfigurationRecord in records.proto explains the fields.
  struct Member {
    bool operator==(const Member&) const = default;

    std::string name;
    std::string address;
    Role role = Role::kVacant;
    uint64_t since = 0;
    std::vector<uint64_t> store_ids;
    EpochTs order_start;
    EpochTs eventual_start;
  };

  Configuration() = default;
  Configuration(std::initializer_list<std::string> founders);
  static Configuration FromRecord(const internal::ConfigurationRecord& record);
  void ToRecord(internal::ConfigurationRecord& record) const;
  bool operator==(const Configuration&) const = default;

  // Gives the next slot to a voter of the first version. Founders come sorted by name.
  Slot AddFounder(std::string name, std::string address = "");
  void SetAddress(Slot slot, std::string address) { members_[slot].address = std::move(address); }

  // `order_ts` is the order's current timestamp, and `clock` the time in microseconds, with the timestamps' lead.
  Configuration WithNewcomer(std::string name, std::string address, EpochTs order_ts, EpochTs clock) const;
  Configuration Promoted(std::vector<uint64_t> store_ids) const;
  // A newcomer goes at once, since it has never counted.
  Configuration Without(Slot slot) const;
  Configuration Completed() const;
  // The same members, under a version above `lowest`.
  Configuration Reissued(uint64_t lowest) const;
  // What is left for the member in `slot` to work with once it has been removed: no peer, and no voter.
  Configuration Alone(Slot slot) const;

  uint64_t version() const { return version_; }
  // Whether a peer with that version is at most a step behind, and so means the same member by every slot.
  bool IsRecent(uint64_t version) const { return version == version_ || version == previous_version_; }
  // 0 unless a change is under way.
  Slot subject() const { return subject_; }

  const Member& operator[](Slot slot) const { return members_[slot]; }
  // 0 if there is no such member.
  Slot SlotOf(const std::string& name) const;
  // Whether that is one of the latest names to be removed.
  bool WasMember(const std::string& name) const;
  // The slots whose member in `other` is not the one here.
  SlotSet HeldByOthersIn(const Configuration& other) const;
  SlotSet everyone() const { return everyone_; }
  SlotSet voters() const { return voters_; }
  SlotSet newcomers() const;
  Quorum quorum() const { return Quorum(voters_); }
  // Of the voters before the change that is under way.
  Quorum former_quorum() const;
  size_t size() const { return everyone_.size(); }
  // In the order of their slots.
  std::vector<std::string> names() const;

 private:
  Configuration Next(Slot subject) const;
  void Vacate(Slot slot);
  void SetRole(Slot slot, Role role);

  uint64_t version_ = 1;
  uint64_t previous_version_ = 1;
  Slot subject_;
  BySlot<Member> members_;
  SlotSet everyone_;
  SlotSet voters_;
  std::vector<std::string> former_names_;
};

}  // namespace epochcast::core
