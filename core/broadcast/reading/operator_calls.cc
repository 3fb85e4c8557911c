#include "core/broadcast/reading/operator_calls.h"

#include "core/broadcast/reading/cursor.h"

namespace epochcast::core {

absl::Status OperatorCalls::Open(CallId call, const Trim& trim) {
  absl::StatusOr<Frontier> through = ResolveCursor(trim.before, Receipts::kRefused, roster_.founding());
  if (through.ok()) operator_calls_[call] = {std::move(*through), rounds_.Start()};
  return through.status();
}

void OperatorCalls::EndAll(const absl::Status& status, BroadcastEffects& out) {
  for (const auto& [call, pending] : std::exchange(operator_calls_, {})) out.Indicate(call, Ended{status});
}

void OperatorCalls::Step(const absl::Status& following, BroadcastEffects& out) {
  for (auto pending = operator_calls_.begin(); pending != operator_calls_.end();) {
    std::optional<absl::Status> end = Advance(pending->first, pending->second, following, out);
    if (end) out.Indicate(pending->first, Ended{std::move(*end)});
    pending = end ? operator_calls_.erase(pending) : std::next(pending);
  }
}

std::optional<absl::Status> OperatorCalls::Advance(CallId call, OperatorCall& pending, const absl::Status& following,
                                                   BroadcastEffects& out) {
  if (pending.round && pending.trim_through && logs_.delivered().Covers(*pending.trim_through)) {
    logs_.RaiseFloor(*pending.trim_through);
    // A floor that was already this high may itself be waiting for its sync.
    pending.trimmed_in = logs_.floor_unrecorded() ? roster_.next_write() : roster_.next_write() - 1;
    pending.round.reset();
  }
  if (!pending.round) {
    if (roster_.synced_write() < pending.trimmed_in) return std::nullopt;
    out.Indicate(call, Page{.cursor = FormatCursor(roster_.cluster(), logs_.floor())});
    return absl::OkStatus();
  }
  if (pending.round->reached()) return pending.trim_through ? NotInCluster("the cursor") : absl::OkStatus();
  absl::Status status = following;
  status.Update(pending.round->status());
  return status.ok() ? std::nullopt : std::optional(status);
}

}  // namespace epochcast::core
