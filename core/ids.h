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

using Rank = Number<struct RankTag, uint32_t>;  // A member's place among the sorted names, from 1.
using OriginId = Number<struct OriginTag>;      // Names a log.
using Seq = Number<struct SeqTag>;              // A place in a log, from 1, and so also the length of a prefix.
using EpochTs = Number<struct EpochTag>;
using ClusterId = Number<struct ClusterTag>;
using BootId = Number<struct BootTag>;
using CallId = Number<struct CallTag>;    // Names a client's call. The host picks it, and never reuses one.
using WriteId = Number<struct WriteTag>;  // Rises with each write of a lane.

inline constexpr uint32_t kMaxMembers = 9;

class RankSet {
 public:
  class Iterator {
   public:
    explicit Iterator(uint32_t bits) : bits_(bits) {}
    Rank operator*() const { return Rank(std::countr_zero(bits_) + 1); }
    void operator++() { bits_ &= bits_ - 1; }
    bool operator==(const Iterator&) const = default;

   private:
    uint32_t bits_;
  };

  constexpr RankSet() = default;
  static constexpr RankSet FromBits(uint32_t bits) { return RankSet(bits); }
  static constexpr RankSet Of(Rank rank) { return RankSet(1U << (rank.value() - 1)); }

  uint32_t bits() const { return bits_; }
  int size() const { return std::popcount(bits_); }
  bool empty() const { return bits_ == 0; }
  bool contains(Rank rank) const { return rank && rank.value() <= kMaxMembers && (bits_ & Of(rank).bits_) != 0; }
  // Rank 0 if the set is empty.
  Rank highest() const { return Rank(std::bit_width(bits_)); }
  void insert(Rank rank) { bits_ |= Of(rank).bits_; }

  RankSet operator|(RankSet other) const { return RankSet(bits_ | other.bits_); }
  RankSet operator&(RankSet other) const { return RankSet(bits_ & other.bits_); }
  RankSet operator-(RankSet other) const { return RankSet(bits_ & ~other.bits_); }
  bool operator==(const RankSet&) const = default;

  template <class Predicate>
  RankSet Where(Predicate holds) const {
    RankSet matches;
    for (const Rank rank : *this) {
      if (holds(rank)) matches.insert(rank);
    }
    return matches;
  }

  Iterator begin() const { return Iterator(bits_); }
  Iterator end() const { return Iterator(0); }

 private:
  constexpr explicit RankSet(uint32_t bits) : bits_(bits) {}

  uint32_t bits_ = 0;
};

template <class T>
class ByRank {
 public:
  T& operator[](Rank rank) { return values_[rank.value() - 1]; }
  const T& operator[](Rank rank) const { return values_[rank.value() - 1]; }
  bool operator==(const ByRank&) const = default;

 private:
  std::array<T, kMaxMembers> values_{};
};

}  // namespace epochcast::core
