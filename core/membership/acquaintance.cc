#include "core/membership/acquaintance.h"

#include <algorithm>

#include "absl/algorithm/container.h"

namespace epochcast::core {
namespace {

using Peer = internal::RosterRecord::Peer;

// Whether the sender's store went through the known boot, and kept every write that it had reported by then.
bool Continues(const internal::Envelope& sender, const Peer& known) {
  const auto& boots = sender.boots();
  const auto next =
      absl::c_find_if(boots, [&](const auto& boot) { return boot.first_write() > known.boot().first_write(); });
  if (next == boots.end() || next->first_write() <= known.writes()) return false;
  // The history is short, so the known boot may have fallen off its front.
  return next == boots.begin() || std::prev(next)->id() == known.boot().id();
}

Acquaintance Judge(const internal::Envelope& sender, bool fresh, const Peer& known) {
  if (sender.store_id() == known.store_id() && sender.boot_id() == known.boot().id()) return Acquaintance::kSameBoot;
  if (sender.boots().empty() || sender.boots().rbegin()->id() != sender.boot_id()) return Acquaintance::kUnproven;
  const Acquaintance new_store = fresh ? Acquaintance::kNewStore : Acquaintance::kUnproven;
  if (known.store_id() == 0) return new_store;
  if (sender.store_id() == known.store_id()) {
    return Continues(sender, known) ? Acquaintance::kNewBoot : Acquaintance::kStale;
  }
  // A new store votes only after everyone has met it.
  const bool stale = sender.standing() == internal::STANDING_VOTER ||
                     absl::c_linear_search(known.replaced_store_ids(), sender.store_id());
  return stale ? Acquaintance::kStale : new_store;
}

}  // namespace

Acquaintance Meet(const internal::Envelope& sender, bool fresh, Peer& known) {
  const Acquaintance acquaintance = Judge(sender, fresh, known);
  switch (acquaintance) {
    case Acquaintance::kNewStore:
      if (known.store_id() != 0) known.add_replaced_store_ids(known.store_id());
      known.set_store_id(sender.store_id());
      known.set_writes(0);
      [[fallthrough]];
    case Acquaintance::kNewBoot:
      *known.mutable_boot() = *sender.boots().rbegin();
      [[fallthrough]];
    case Acquaintance::kSameBoot:
      known.set_writes(std::max(known.writes(), sender.synced_writes()));
      break;
    case Acquaintance::kStale:
    case Acquaintance::kUnproven:
      break;
  }
  return acquaintance;
}

}  // namespace epochcast::core
