#include "core/membership/recognition.h"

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

Recognition Judge(const internal::Envelope& sender, bool fresh, const Peer& known) {
  if (sender.store_id() == known.store_id() && sender.boot_id() == known.boot().id()) return Recognition::kSameBoot;
  if (sender.boots().empty() || sender.boots().rbegin()->id() != sender.boot_id()) return Recognition::kUnproven;
  const Recognition new_store = fresh ? Recognition::kNewStore : Recognition::kUnproven;
  if (known.store_id() == 0) return new_store;
  if (sender.store_id() == known.store_id()) {
    return Continues(sender, known) ? Recognition::kNewBoot : Recognition::kStale;
  }
  // A new store votes only after everyone has met it.
  const bool stale = sender.standing() == internal::STANDING_VOTER ||
                     absl::c_linear_search(known.replaced_store_ids(), sender.store_id());
  return stale ? Recognition::kStale : new_store;
}

}  // namespace

Recognition Meet(const internal::Envelope& sender, bool fresh, Peer& known) {
  const Recognition recognition = Judge(sender, fresh, known);
  switch (recognition) {
    case Recognition::kNewStore:
      if (known.store_id() != 0) known.add_replaced_store_ids(known.store_id());
      known.set_store_id(sender.store_id());
      known.set_writes(0);
      [[fallthrough]];
    case Recognition::kNewBoot:
      *known.mutable_boot() = *sender.boots().rbegin();
      [[fallthrough]];
    case Recognition::kSameBoot:
      known.set_writes(std::max(known.writes(), sender.synced_writes()));
      break;
    case Recognition::kStale:
    case Recognition::kUnproven:
      break;
  }
  return recognition;
}

}  // namespace epochcast::core
