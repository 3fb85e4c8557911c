#include "core/broadcast/reading/locator.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/broadcast/calls.h"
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
  place.missed = floor_.prefix().last_message.index >= first;
  return place;
}

Place Locator::Locate(Since since) const {
  const auto reached = [&](const Prefix& prefix) {
    return prefix.messages != 0 && prefix.wall_micros >= since.wall_micros;
  };
  const Prefix before = order_.decided().LastBefore(reached);
  Place place = After(before.end.index < floor_.index() ? floor_.prefix() : before);
  place.cursor.first_wall_micros = since.wall_micros;
  place.missed = reached(floor_.prefix());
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
  const auto covered = [&](Position message) { return cursor.ahead.Covers(message); };
  const Index unwanted = cursor.first_index ? std::max(index, cursor.first_index - 1) : index;
  // A cursor whose prefix is below the floor may still cover the floor by its positions.
  place.missed = (!cursor.seeking() && !cursor.ahead.Covers(place.cursor.ahead)) ||
                 std::ranges::any_of(prefix.logs, [&](const auto& log) {
                   return log.second.message_index > unwanted && !covered({log.first, log.second.message_seq});
                 });
  if (cursor.first_wall_micros && prefix.wall_micros < *cursor.first_wall_micros) place.missed = false;
  place.cursor.ahead.Advance(cursor.ahead.Beyond(prefix.frontier));
  place.at.Advance(cursor.ahead);
  place.cursor.first_index = cursor.first_index;
  place.cursor.first_wall_micros = cursor.first_wall_micros;
  return place;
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

absl::Status Locator::BelowFloor() const {
  Reached(RarePath::kCursorBelowFloor);
  std::string oldest = FormatCursor(AtFloor().cursor);
  if (oldest.size() > kLongestCursorInError) oldest = "start";
  absl::Status status =
      absl::OutOfRangeError(absl::StrCat("messages past the cursor are no longer kept; the oldest cursor is ", oldest));
  status.SetPayload(kOldestCursor, absl::Cord(oldest));
  return status;
}

}  // namespace epochcast::core
