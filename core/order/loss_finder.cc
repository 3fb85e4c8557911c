#include "core/order/loss_finder.h"

#include <algorithm>
#include <utility>

#include "core/coverage.h"

namespace epochcast::core {
namespace {

constexpr size_t kMostHeadersPerLog = 4096;

}  // namespace

std::optional<internal::Loss> LossFinder::Find(Instant now) {
  const Frontier lacking = logs_.Lacking();
  const auto found = std::ranges::find_if(lacking, [&](Position end) { return NobodyHasMore(end.origin); });
  const Position suspect = found == lacking.end() ? Position() : *found;
  if (std::exchange(suspect_, suspect) != suspect) {
    suspected_at_ = now;
    probe_ = 0;
  }
  // A member that is just coming back gets the time to be heard.
  if (!suspect.origin || now < suspected_at_ + 2 * config_.lease) return std::nullopt;
  if (probe_ == 0) probe_ = membership_.Probe();
  const SlotSet answered = membership_.hears().Where([&](Slot peer) { return membership_.HasAnswered(peer, probe_); });
  const SlotSet voters = membership_.voters() & (answered | SlotSet::Of(config_.self));
  if (answered != membership_.hears() || !config_.quorum().IsMajority(voters)) return std::nullopt;

  Reached(RarePath::kMessagesGivenUp);
  internal::Loss loss;
  loss.set_origin(suspect.origin.value());
  loss.set_held(logs_[suspect.origin].tip.seq.value());
  loss.set_lost(FurthestNamed(suspect).value());
  return loss;
}

// The batches behind the one that waits name ever more of that log, and each loss by itself would take two leases.
Seq LossFinder::FurthestNamed(Position suspect) const {
  Frontier named({suspect});
  for (const auto& [origin, log] : logs_.all()) {
    Seq read = log.settled.seq;
    for (size_t headers = 0; read < log.tip.seq && headers < kMostHeadersPerLog; ++headers) {
      const BatchPtr batch = logs_.batches().Peek({origin, read + 1});
      named.Advance(Frontier::FromRecord(batch->header().dependencies()).value_or(Frontier()));
      read = EndOf(*batch).seq;
    }
  }
  return named[suspect.origin];
}

bool LossFinder::NobodyHasMore(OriginId origin) const {
  return membership_.hears()
      .Where([&](Slot peer) { return copies_[origin][peer].received > logs_[origin].tip.seq; })
      .empty();
}

}  // namespace epochcast::core
