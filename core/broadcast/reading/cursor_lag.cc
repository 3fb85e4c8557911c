#include "core/broadcast/reading/cursor_lag.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/broadcast/reading/cursor.h"

namespace epochcast::core {
namespace {

// Saves of other cursors may lie between a cursor and its next message.
constexpr int kMostEntriesRead = 64;

// The time of the first message after `index`, or of a later one.
int64_t NextMessageTime(Index index, const DecidedLog& decided) {
  std::optional<int64_t> time;
  int entries = 0;
  decided.Scan(index, [&](const EntryPtr& entry) {
    Index end = StartOf(*entry).index;
    for (const internal::Step& step : entry->steps()) {
      end = end + step.count();
      if (!time && end > index && step.kind() == internal::STEP_KIND_UNSPECIFIED) time = step.wall_micros();
    }
    return !time && ++entries < kMostEntriesRead;
  });
  return time.value_or(decided.prefix().wall_micros);
}

}  // namespace

CursorInfo Describe(std::string name, const internal::CursorRow& row, const DecidedLog& decided, const Floor& floor,
                    int64_t wall_micros) {
  const Cursor cursor = Cursor::FromRecord(row.cursor()).value_or(Cursor());
  const Prefix& ordered = decided.prefix();
  const Index index = cursor.prefix.index;
  CursorInfo info{std::move(name), FormatCursor(cursor), index};
  info.margin = static_cast<int64_t>(row.messages() - floor.prefix().messages);
  const auto has_read = [&](const auto& log) {
    return log.second.message_index <= index || cursor.ahead.Covers(Position{log.first, log.second.message_seq});
  };
  if (index >= ordered.last_message.index || (!cursor.ahead.empty() && std::ranges::all_of(ordered.logs, has_read))) {
    return info;
  }
  info.lag = ordered.messages - std::min(row.messages(), ordered.messages - 1);
  info.behind =
      Duration(std::max<int64_t>(wall_micros - NextMessageTime(std::max(index, decided.base().end.index), decided), 0));
  return info;
}

}  // namespace epochcast::core
