#pragma once

#include <array>
#include <bit>
#include <compare>
#include <cstdint>
#include <ostream>
#include <utility>

namespace epochcast::core {

// An integer that mixes only with its own kind. Zero means "none".
template <class Tag, class Rep = uint64_t>
class Number {
 public:
  constexpr Number() = default;
  constexpr explicit Number(Rep value) : value_(value) {}

  constexpr Rep value() const { return value_; }
  constexpr explicit operator bool() const { return value_ != 0; }
  constexpr auto operator<=>(const Number&) const = default;

  constexpr Number operator+(Rep steps) const { return Number(value_ + steps); }
  constexpr Number operator-(Rep steps) const { return Number(value_ - steps); }
  constexpr Rep operator-(Number other) const { return value_ - other.value_; }
  constexpr Number& operator++() { return *this = *this + 1; }

  template <class Hash>
  friend Hash AbslHashValue(Hash hash, Number number) {
    return Hash::combine(std::move(hash), number.value_);
  }
  friend std::ostream& operator<<(std::ostream& out, Number number) { return out << number.value_; }

 private:
  Rep value_ = 0;
};

using Slot = Number<struct SlotTag, uint32_t>;  // A member's number, from 1, while it is one.
using OriginId = Number<struct OriginTag>;      // Names a log.
using Seq = Number<struct SeqTag>;              // A place in a log, from 1, and so also the length of a prefix.
using EpochTs = Number<struct EpochTag>;
using ClusterId = Number<struct ClusterTag>;
using BootId = Number<struct BootTag>;
using CallId = Number<struct CallTag>;    // Names a client's call. The host picks it, and never reuses one.
using WriteId = Number<struct WriteTag>;  // Rises with each write of a lane.

inline constexpr uint32_t kMaxMembers = 9;
// One to spare, so that a member of the largest cluster can be replaced before it goes.
inline constexpr uint32_t kSlots = kMaxMembers + 1;

class SlotSet {
 public:
  class Iterator {
   public:
    explicit Iterator(uint32_t bits) : bits_(bits) {}
    Slot operator*() const { return Slot(std::countr_zero(bits_) + 1); }
    void operator++() { bits_ &= bits_ - 1; }
    bool operator==(const Iterator&) const = default;

   private:
    uint32_t bits_;
  };

  constexpr SlotSet() = default;
  static constexpr SlotSet FromBits(uint32_t bits) { return SlotSet(bits); }
  static constexpr SlotSet All() { return SlotSet((1U << kSlots) - 1); }
  static constexpr SlotSet Of(Slot slot) { return SlotSet(1U << (slot.value() - 1)); }

  uint32_t bits() const { return bits_; }
  int size() const { return std::popcount(bits_); }
  bool empty() const { return bits_ == 0; }
  bool contains(Slot slot) const { return slot && slot.value() <= kSlots && (bits_ & Of(slot).bits_) != 0; }
  // Slot 0 if the set is empty.
  Slot highest() const { return Slot(std::bit_width(bits_)); }
  void insert(Slot slot) { bits_ |= Of(slot).bits_; }
  void erase(Slot slot) { bits_ &= ~Of(slot).bits_; }

  SlotSet operator|(SlotSet other) const { return SlotSet(bits_ | other.bits_); }
  SlotSet operator&(SlotSet other) const { return SlotSet(bits_ & other.bits_); }
  SlotSet operator-(SlotSet other) const { return SlotSet(bits_ & ~other.bits_); }
  bool operator==(const SlotSet&) const = default;

  template <class Predicate>
  SlotSet Where(Predicate holds) const {
    SlotSet matches;
    for (const Slot slot : *this) {
      if (holds(slot)) matches.insert(slot);
    }
    return matches;
  }

  Iterator begin() const { return Iterator(bits_); }
  Iterator end() const { return Iterator(0); }

 private:
  constexpr explicit SlotSet(uint32_t bits) : bits_(bits) {}

  uint32_t bits_ = 0;
};

template <class T>
class BySlot {
 public:
  T& operator[](Slot slot) { return values_[slot.value() - 1]; }
  const T& operator[](Slot slot) const { return values_[slot.value() - 1]; }
  bool operator==(const BySlot&) const = default;

 private:
  std::array<T, kSlots> values_{};
};

}  // namespace epochcast::core
