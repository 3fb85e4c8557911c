#pragma once

#include <algorithm>
#include <array>
#include <functional>

#include "core/ids.h"

namespace epochcast::core {

// Answers every question about majorities of one set of members.
class Quorum {
 public:
  explicit Quorum(SlotSet members) : members_(members) {}

  // How many members make a majority.
  int size() const { return members_.size() / 2 + 1; }
  bool IsMajority(SlotSet slots) const { return (slots & members_).size() >= size(); }
  // Whether every majority has a member among `slots`.
  bool Blocks(SlotSet slots) const { return !IsMajority(members_ - slots); }

  // The highest value that a majority has reached. Members that are not `counted` stand at `lowest`.
  template <class Value, class ValueOf>
  Value Reached(SlotSet counted, Value lowest, ValueOf value_of) const {
    std::array<Value, kSlots> values;
    values.fill(lowest);
    auto* end = values.begin();
    for (const Slot member : counted& members_) *end++ = value_of(member);
    auto* const last_needed = values.begin() + size() - 1;
    std::nth_element(values.begin(), last_needed, values.end(), std::greater());
    return *last_needed;
  }

 private:
  SlotSet members_;
};

}  // namespace epochcast::core
