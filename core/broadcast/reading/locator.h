#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "core/broadcast/logs/floor.h"
#include "core/broadcast/reading/cursor.h"
#include "core/order/order.h"

namespace epochcast::core {

// Where a reader stands on this node.
struct Place {
  Cursor cursor;
  Index walked;         // It has passed the order through here. The cursor stops at the last message for subscribers.
  Frontier at;          // All that it covers.
  bool missed = false;  // The floor has passed messages that it asked for, and it stands at the floor instead.
};

// Where a client asks to begin.
struct Oldest {};
struct Newest {};
struct Since {
  int64_t wall_micros = 0;
};
using Start = std::variant<Oldest, Newest, Index, Since, Cursor>;

// Turns each kind of start into a place.
class Locator {
 public:
  // Nothing while the node has yet to catch up.
  using Found = absl::StatusOr<std::optional<Place>>;

  Locator(const Roster& roster, const Logs& logs, const Order& order, const Floor& floor, CatchUpRounds& rounds)
      : roster_(roster), logs_(logs), order_(order), floor_(floor), rounds_(rounds) {}

  // Reads "start", "now", an index or a cursor.
  absl::StatusOr<Start> Parse(const std::string& from) const;
  // Starts `round` if it needs one. The error may be that round's, or DATA_LOSS.
  Found Locate(const Start& start, CatchUpRounds::Ticket& round) const;

  // Whether the cursor needs a message that is in `floor`, or below `floors`. `floor` is no shorter than its prefix.
  bool Misses(const Cursor& cursor, const Prefix& floor, const Frontier& floors) const;
  Place AtFloor() const;
  Place AtEnd() const { return After(order_.prefix()); }
  // For a place that has `missed`.
  absl::Status BelowFloor(const Start& start) const;

 private:
  Found Locate(Index first, CatchUpRounds::Ticket& round) const;
  Found Locate(const Cursor& cursor, CatchUpRounds::Ticket& round) const;
  Place Locate(Since since) const;
  Place After(const Prefix& prefix) const;
  bool HasCaughtUp(CatchUpRounds::Ticket& round) const;

  const Roster& roster_;
  const Logs& logs_;
  const Order& order_;
  const Floor& floor_;
  CatchUpRounds& rounds_;
};

}  // namespace epochcast::core
