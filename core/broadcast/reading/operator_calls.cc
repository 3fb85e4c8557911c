#include "core/broadcast/reading/operator_calls.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"

namespace epochcast::core {

absl::Status OperatorCalls::Open(CallId call, const Trim& trim, const internal::Founding& founding) {
  absl::StatusOr<Cursor> before = ResolveCursor(trim.before, Receipts::kRefused, founding);
  if (before.ok()) calls_.emplace(call, Call{std::move(*before), trim.force, rounds_.Start()});
  return before.status();
}

absl::Status OperatorCalls::Open(CallId call, CatchUp /*catch_up*/) {
  calls_[call].round = rounds_.Start();
  return absl::OkStatus();
}

void OperatorCalls::EndAll(const absl::Status& status, BroadcastEffects& out) {
  for (const auto& [id, call] : std::exchange(calls_, {})) out.Indicate(id, Ended{status});
}

void OperatorCalls::Step(const absl::Status& following, Instant now, BroadcastEffects& out) {
  for (auto call = calls_.begin(); call != calls_.end();) {
    std::optional<absl::Status> end = Advance(call->first, call->second, following, now, out);
    if (end) out.Indicate(call->first, Ended{std::move(*end)});
    call = end ? calls_.erase(call) : std::next(call);
  }
}

std::optional<absl::Status> OperatorCalls::Advance(CallId id, Call& call, const absl::Status& following, Instant now,
                                                   BroadcastEffects& out) {
  if (!call.done_in && !order_.Covers(*call.round)) {
    absl::Status status = following;
    status.Update(call.round->status());
    return status.ok() ? std::nullopt : std::optional(status);
  }
  if (!call.done_in && !call.trim_before) call.done_in = order_.decided().written_in();
  if (!call.done_in) {
    if (absl::Status status = StepTrim(call, now, out); !status.ok()) return status;
  }
  if (!call.done_in || writes_.synced() < *call.done_in) return std::nullopt;
  if (call.trim_before) out.Indicate(id, Page{.cursor = FormatCursor(locator_.AtFloor().cursor)});
  return absl::OkStatus();
}

// Finds the longest prefix of the order that the cursor covers, a turn's worth at a time, and makes that the floor.
absl::Status OperatorCalls::StepTrim(Call& call, Instant now, BroadcastEffects& out) {
  if (!call.walk || call.installs != order_.log().installs() || call.walk->walked() < floor_.index() ||
      !call.walk->at().Covers(logs_.floor())) {
    call.installs = order_.log().installs();
    call.walk.reset();
    Locator::Found found = locator_.Locate(Start(*call.trim_before), call.round);
    if (!found.ok() || !*found) return found.status();
    (*found)->cursor.first_index = {};
    call.walk.emplace(logs_, order_.decided(), std::move(**found));
  }
  Walk& walk = *call.walk;
  size_t steps = 0;
  const bool stopped = walk.NextInOrder(steps, config_.budgets.steps_per_turn) || walk.at_end_of_order();
  walk.Rest();
  if (!stopped && !walk.cursor().ahead.empty()) {
    out.WakeBy(now);
    return absl::OkStatus();
  }
  if (absl::Status clear = call.force ? absl::OkStatus() : CheckNamedCursors(walk); !clear.ok()) return clear;
  const Frontier floor_before = logs_.floor();
  floor_.Raise(walk.cursor().prefix.index, out.write);
  floor_.RaiseWithinCut(walk.at().Within(walk.cut()));
  // A floor that was already this high may itself be waiting for its sync.
  call.done_in = logs_.floor() != floor_before || !out.write.empty() ? writes_.next() : writes_.next() - 1;
  return absl::OkStatus();
}

absl::Status OperatorCalls::CheckNamedCursors(const Walk& trim) const {
  const Prefix floor = order_.decided().PrefixAt(std::max(trim.cursor().prefix.index, floor_.index()));
  Frontier floors = logs_.floor();
  floors.Advance(trim.at().Within(trim.cut()));
  std::optional<std::string> first;
  size_t passed = 0;
  order_.log().table().ForEach<internal::CursorRow>(RowKind::kCursor, [&](const std::string& name, const auto& row) {
    const Cursor cursor = Cursor::FromRecord(row.cursor()).value_or(Cursor());
    if (cursor.prefix.index > floor.end.index || !locator_.Misses(cursor, floor, floors)) return;
    if (cursor.prefix.index <= floor_.index() && locator_.Misses(cursor, floor_.prefix(), logs_.floor())) return;
    if (passed++ == 0) first = name;
  });
  if (!first) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the named cursor ", Quote(*first), passed > 1 ? absl::StrCat(" and ", passed - 1, " more have") : " has",
      " not read that far; wait, or delete the cursor, or trim with --force"));
}

}  // namespace epochcast::core
