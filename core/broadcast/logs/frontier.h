#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/ids.h"
#include "epochcast/internal/records.pb.h"

namespace epochcast::core {

// Where one copy of a message lies.
struct Position {
  bool operator==(const Position&) const = default;

  OriginId origin;
  Seq seq;
};

// A prefix of each origin's log. It only grows.
class Frontier {
 public:
  Frontier() = default;
  // The smallest frontier that covers all of `positions`.
  explicit Frontier(std::vector<Position> positions);

  // Nothing if the two lists differ in length.
  static std::optional<Frontier> FromRecord(const internal::FrontierRecord& record);
  internal::FrontierRecord ToRecord() const;

  Seq operator[](OriginId origin) const {
    const auto found = std::ranges::lower_bound(ends_, origin, {}, &Position::origin);
    return found != ends_.end() && found->origin == origin ? found->seq : Seq();
  }
  bool Covers(Position position) const { return (*this)[position.origin] >= position.seq; }
  bool Covers(const Frontier& other) const;

  void Advance(Position position);
  void Advance(const Frontier& other);

  // Its ends that `other` does not cover.
  Frontier Beyond(const Frontier& other) const;
  // What both cover.
  Frontier Within(const Frontier& other) const;

  bool empty() const { return ends_.empty(); }
  size_t size() const { return ends_.size(); }
  auto begin() const { return ends_.begin(); }
  auto end() const { return ends_.end(); }
  bool operator==(const Frontier&) const = default;

 private:
  std::vector<Position> ends_;  // By origin, and without empty prefixes.
};

}  // namespace epochcast::core
