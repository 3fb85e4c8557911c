#include "core/broadcast/publishing/placement.h"

#include <algorithm>

#include "core/coverage.h"

namespace epochcast::core {

std::optional<Acknowledgement> Placement::Judge(const Acknowledgement& run, const Awaited& awaited) const {
  // A run lies in one batch, so all of it is ordered at once.
  if (!order_.prefix().frontier.Covers(run.first)) return std::nullopt;
  Acknowledgement outcome = run;
  outcome.fenced_out = IsRefused(run.first);
  outcome.first_index = IndexOf(run.first);
  if (!awaited.publisher.empty()) {
    RunIndex::Runs copies = index_.Find(awaited.publisher, awaited.number, order_.prefix().era.forgotten());
    std::ranges::sort(copies, {}, &NumberedRun::first_number);
    // A later number stands in for one that is erased, and only accepted ones are.
    if (std::ranges::any_of(copies, [&](const NumberedRun& copy) {
          return copy.first == run.first && copy.first_number > awaited.number;
        })) {
      return run;
    }
    for (const NumberedRun& copy : copies) {
      if (order_.prefix().frontier.Covers(copy.first)) ConsiderCopy(copy, awaited, outcome);
    }
  }
  if (!awaited.wants_index || outcome.fenced_out) outcome.first_index = {};
  return outcome;
}

void Placement::ConsiderCopy(const NumberedRun& copy, const Awaited& awaited, Acknowledgement& outcome) const {
  const bool exact = copy.first_number <= awaited.number;
  const uint64_t skipped = exact ? awaited.number - copy.first_number : 0;
  const Position first{copy.first.origin, copy.first.seq + skipped};
  if (first == outcome.first) return;

  bool refused = IsRefused(first);
  Index index = IndexOf(first);
  const bool saves_it = outcome.fenced_out && !refused;
  if (!exact) {
    // A later number follows some copy of this one, so one that comes before every known copy proves an erased one.
    // And a fence never comes back, so a later number that it let through vouches for earlier ones.
    const bool vouches = saves_it && copy.fence == awaited.fence;
    if (index >= outcome.first_index && !vouches) return;
    refused = false;
    index = {};
  } else if (index >= outcome.first_index &&
             !(saves_it && (index == outcome.first_index || IsKey(awaited.publisher)))) {
    return;
  }
  Reached(RarePath::kFirstCopyDecided);
  const auto count = static_cast<uint32_t>(std::min<uint64_t>(outcome.count, exact ? copy.count - skipped : 1));
  outcome = {first, count, /*duplicate=*/true, refused, index};
}

bool Placement::IsRefused(Position position) const {
  return order_.log().refusals().Of(position) != internal::REFUSAL_UNSPECIFIED;
}

// 0 if it is erased, or in the cut.
Index Placement::IndexOf(Position position) const { return order_.decided().Locate(position).value_or(Index()); }

}  // namespace epochcast::core
