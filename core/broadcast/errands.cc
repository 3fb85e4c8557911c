#include "core/broadcast/errands.h"

#include "core/broadcast/cursor.h"

namespace epochcast::core {

absl::Status Errands::Open(CallId call, const Trim& trim) {
  absl::StatusOr<Frontier> through = ResolveCursor(trim.before, Receipts::kRefused, roster_.founding());
  if (through.ok()) errands_[call] = {std::move(*through), rounds_.Start()};
  return through.status();
}

void Errands::EndAll(const absl::Status& status, BroadcastEffects& out) {
  for (const auto& [call, errand] : std::exchange(errands_, {})) out.Indicate(call, Ended{status});
}

void Errands::Step(const absl::Status& following, BroadcastEffects& out) {
  for (auto errand = errands_.begin(); errand != errands_.end();) {
    std::optional<absl::Status> end = Advance(errand->first, errand->second, following, out);
    if (end) out.Indicate(errand->first, Ended{std::move(*end)});
    errand = end ? errands_.erase(errand) : std::next(errand);
  }
}

std::optional<absl::Status> Errands::Advance(CallId call, Errand& errand, const absl::Status& following,
                                             BroadcastEffects& out) {
  if (errand.round && errand.trim_through && logs_.delivered().Covers(*errand.trim_through)) {
    logs_.RaiseFloor(*errand.trim_through);
    // A floor that was already this high may itself be waiting for its sync.
    errand.trimmed_in = logs_.floor_unrecorded() ? roster_.next_write() : roster_.next_write() - 1;
    errand.round.reset();
  }
  if (!errand.round) {
    if (roster_.synced_write() < errand.trimmed_in) return std::nullopt;
    out.Indicate(call, Page{.cursor = FormatCursor(roster_.cluster(), logs_.floor())});
    return absl::OkStatus();
  }
  if (errand.round->reached()) return errand.trim_through ? NotInCluster("the cursor") : absl::OkStatus();
  absl::Status status = following;
  status.Update(errand.round->status());
  return status.ok() ? std::nullopt : std::optional(status);
}

}  // namespace epochcast::core
