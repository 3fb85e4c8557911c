#include "core/broadcast/publishing/placement.h"

#include <algorithm>

#include "core/coverage.h"

namespace epochcast::core {
namespace {

void Shorten(Acknowledgement& run, uint64_t count) {
  run.count = static_cast<uint32_t>(std::min<uint64_t>(run.count, count));
}

}  // namespace

std::optional<Acknowledgement> Placement::Judge(const Acknowledgement& run, const Awaited& awaited) const {
  // A run lies in one batch, so all of it is ordered at once.
  if (!order_.prefix().frontier.Covers(run.first)) return std::nullopt;
  Acknowledgement outcome = run;
  outcome.fenced_out = order_.log().refusals().Of(run.first) != internal::REFUSAL_UNSPECIFIED;
  if (!outcome.fenced_out && !awaited.wants_index) return outcome;

  if (const auto span = outcome.fenced_out ? std::nullopt : order_.decided().Locate(run.first)) {
    outcome.first_index = span->first;
  }
  if (!awaited.publisher.empty()) {
    for (const NumberedRun& copy : index_.Find(awaited.publisher, awaited.number, order_.prefix().era.forgotten())) {
      ConsiderCopy(copy, awaited, outcome);
    }
  }
  if (!awaited.wants_index) outcome.first_index = {};
  return outcome;
}

void Placement::ConsiderCopy(const NumberedRun& copy, const Awaited& awaited, Acknowledgement& outcome) const {
  if (!order_.prefix().frontier.Covers(copy.first)) return;
  if (order_.log().refusals().Of(copy.first) != internal::REFUSAL_UNSPECIFIED) return;
  // A fence never comes back, so a later number that it let through vouches for the earlier ones, which may be erased.
  const bool exact = copy.first_number <= awaited.number;
  if (!exact && !(outcome.fenced_out && copy.fence == awaited.fence)) return;
  const uint64_t skipped = exact ? awaited.number - copy.first_number : 0;
  const Position first{copy.first.origin, copy.first.seq + skipped};
  if (first == outcome.first) {
    Shorten(outcome, copy.count - skipped);
    return;
  }
  const std::optional<DecidedLog::Span> span = exact ? order_.decided().Locate(first) : std::nullopt;
  const Index index = span ? span->first : Index();
  if (!outcome.fenced_out && outcome.first_index <= index) return;

  Reached(RarePath::kFirstCopyDecided);
  outcome.first = first;
  outcome.first_index = index;
  outcome.duplicate = true;
  outcome.fenced_out = false;
  Shorten(outcome, exact ? copy.count - skipped : 1);
}

}  // namespace epochcast::core
