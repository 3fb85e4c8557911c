#include "core/broadcast/reading/locator.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/broadcast/calls.h"
#include "core/broadcast/logs/origins.h"
#include "core/broadcast/logs/replay.h"
#include "core/broadcast/reading/token_text.h"
#include "core/coverage.h"

namespace epochcast::core {
namespace {

// An error has it twice, and gRPC allows 8 KiB for all. Only a floor within the cut of format 1 can be longer.
constexpr size_t kLongestCursorInError = kKiB;

Locator::Found Waiting(const CatchUpRounds::Round& round) {
  if (absl::Status answered = round.status(); !answered.ok()) return answered;
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Start> Locator::Parse(const std::string& from) const {
  const std::string_view text = Stripped(from);
  if (from.empty() || text == "start") return Oldest{};
  if (text == "now") return Newest{};
  if (!text.empty() && std::ranges::all_of(text, absl::ascii_isdigit)) {
    if (int64_t index = 0; absl::SimpleAtoi(ToAbsl(text), &index)) return Index(index);
    return absl::InvalidArgumentError(Quote(text) + " is too large for an index");
  }
  return ResolveCursor(text, Receipts::kRefused, roster_.founding());
}

Locator::Found Locator::Locate(const Start& start, CatchUpRounds::Ticket& round) const {
  if (const auto* cursor = std::get_if<Cursor>(&start)) return Locate(*cursor, round);
  if (const auto* index = std::get_if<Index>(&start)) return Locate(*index, round);
  if (const auto* since = std::get_if<Since>(&start)) return Locate(*since);
  if (std::holds_alternative<Oldest>(start)) return AtFloor();
  return HasCaughtUp(round) ? AtEnd() : Waiting(*round);
}

Locator::Found Locator::Locate(Index first, CatchUpRounds::Ticket& round) const {
  if (!first) return Locate(Cursor{.cluster = roster_.cluster()}, round);
  const Index before = first - 1;
  if (order_.prefix().InGap(before)) return NotInCluster("the index");
  if (before > order_.decided().end().index && !HasCaughtUp(round)) return Waiting(*round);
  Place place = After(order_.decided().PrefixAt(std::clamp(before, floor_.index(), order_.decided().end().index)));
  place.cursor.first_index = first;
  place.missed = Misses({.first_index = first}, floor_.prefix(), logs_.floor());
  return place;
}

Place Locator::Locate(Since since) const {
  const auto reached = [&](const Prefix& prefix) {
    return prefix.messages != 0 && prefix.wall_micros >= since.wall_micros;
  };
  const Prefix before = order_.decided().LastBefore(reached);
  Place place = After(before.end.index < floor_.index() ? floor_.prefix() : before);
  place.cursor.first_wall_micros = since.wall_micros;
  place.missed = Misses({.first_wall_micros = since.wall_micros}, floor_.prefix(), logs_.floor());
  return place;
}

Locator::Found Locator::Locate(const Cursor& cursor, CatchUpRounds::Ticket& round) const {
  const DecidedLog& decided = order_.decided();
  const Index index = cursor.prefix.index;
  if (order_.prefix().InGap(index)) return NotInCluster("the cursor");
  if (index > decided.end().index || !logs_.delivered().Covers(cursor.ahead)) {
    Reached(RarePath::kCursorAheadOfNode);
    // Whatever any node has delivered is synced on a majority, so a node that has caught up covers every true cursor.
    const bool lacks_order = HasCaughtUp(round) && index > decided.end().index;
    if (lacks_order || (round->reached() && !logs_.settled().Covers(cursor.ahead))) return NotInCluster("the cursor");
    return Waiting(*round);
  }
  if (index >= decided.base().end.index && decided.MarkAt(index) != cursor.prefix) return NotInCluster("the cursor");

  const Prefix prefix = index < floor_.index() ? floor_.prefix() : decided.PrefixAt(index);
  Place place = After(prefix);
  place.missed = Misses(cursor, prefix, logs_.floor());
  place.cursor.ahead.Advance(cursor.ahead.Beyond(prefix.frontier));
  place.at.Advance(cursor.ahead);
  place.cursor.first_index = cursor.first_index;
  place.cursor.first_wall_micros = cursor.first_wall_micros;
  return place;
}

// A cursor whose prefix is below the floor may still cover the floor by its positions.
bool Locator::Misses(const Cursor& cursor, const Prefix& floor, const Frontier& floors) const {
  if (cursor.first_wall_micros && floor.logs.empty() && !floors.empty() && !cursor.ahead.Covers(floors)) {
    // Format 1 does not say when the dropped messages were published, but it was before the oldest that is kept.
    Replay kept(logs_, floors);
    kept.Aim(logs_.delivered());
    const BatchPtr oldest = kept.Next();
    return oldest && *cursor.first_wall_micros < oldest->header().wall_micros();
  }
  if (cursor.first_wall_micros && (floor.messages == 0 || floor.wall_micros < *cursor.first_wall_micros)) return false;
  const Index passed = cursor.first_index ? std::max(cursor.prefix.index, cursor.first_index - 1) : cursor.prefix.index;
  const auto lacks = [&](const auto& log) {
    const bool unwanted = cursor.first_index && IsOfFormat1(log.first);
    return log.second.message_index > passed && !unwanted && cursor.ahead[log.first] < log.second.message_seq;
  };
  if (std::ranges::any_of(floor.logs, lacks)) return true;
  return !cursor.first_index && !cursor.ahead.Covers(floors.Beyond(floor.frontier));
}

Place Locator::AtFloor() const { return After(floor_.prefix()); }

Place Locator::After(const Prefix& prefix) const {
  Place place{{roster_.cluster(), prefix.last_message, logs_.floor().Beyond(prefix.frontier)},
              prefix.end.index,
              prefix.frontier};
  place.at.Advance(place.cursor.ahead);
  return place;
}

bool Locator::HasCaughtUp(CatchUpRounds::Ticket& round) const {
  if (!round) round = rounds_.Start();
  return order_.Covers(*round);
}

absl::Status Locator::BelowFloor(const Start& start) const {
  Reached(RarePath::kCursorBelowFloor);
  std::string oldest = FormatCursor(AtFloor().cursor);
  if (oldest.size() > kLongestCursorInError) oldest = "start";
  std::string wanted = "messages past the cursor";
  if (const auto* index = std::get_if<Index>(&start))
    wanted = absl::StrCat("some messages from index ", index->value());
  if (std::holds_alternative<Since>(start)) wanted = "some messages published since that time";
  absl::Status status =
      absl::OutOfRangeError(absl::StrCat(wanted, " are no longer kept; the oldest cursor is ", oldest));
  status.SetPayload(kOldestCursor, absl::Cord(oldest));
  return status;
}

}  // namespace epochcast::core
