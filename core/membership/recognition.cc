#include "core/membership/recognition.h"

#include <algorithm>
#include <cstdint>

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

Recognition Judge(const internal::Envelope& sender, Circumstances circumstances, const Peer& known) {
  if (sender.store_id() == known.store_id() && sender.boot_id() == known.boot().id()) return Recognition::kSameBoot;
  if (sender.boots().empty() || sender.boots().rbegin()->id() != sender.boot_id()) return Recognition::kUnproven;
  if (sender.store_id() == known.store_id()) {
    return Continues(sender, known) ? Recognition::kNewBoot : Recognition::kStale;
  }
  const bool vacant = known.store_id() == 0 || known.provisional();
  if (sender.standing() == internal::STANDING_VOTER) {
    // A successor may have begun to vote unknown to this node, if it joined without it.
    if (!vacant && sender.generation() <= known.generation()) return Recognition::kStale;
  } else if (circumstances.known_is_heard || !(vacant || sender.claims_slot())) {
    return Recognition::kApplicant;
  }
  return circumstances.fresh ? Recognition::kNewStore : Recognition::kUnproven;
}

}  // namespace

Recognition Meet(const internal::Envelope& sender, Circumstances circumstances, Peer& known) {
  const Recognition recognition = Judge(sender, circumstances, known);
  switch (recognition) {
    case Recognition::kNewStore:
      known.set_store_id(sender.store_id());
      known.set_writes(0);
      known.set_provisional(true);
      [[fallthrough]];
    case Recognition::kNewBoot:
      *known.mutable_boot() = *sender.boots().rbegin();
      [[fallthrough]];
    case Recognition::kSameBoot:
      break;
    case Recognition::kApplicant:
    case Recognition::kStale:
    case Recognition::kUnproven:
      return recognition;
  }
  known.set_writes(std::max(known.writes(), sender.synced_writes()));
  const bool votes = sender.standing() == internal::STANDING_VOTER;
  if (known.provisional() && circumstances.same_cluster && (votes || sender.claims_slot())) {
    known.set_provisional(false);
    if (!votes) known.set_generation(std::min(known.generation(), UINT64_MAX - 1) + 1);
  }
  if (!known.provisional()) known.set_generation(std::max(known.generation(), sender.generation()));
  return recognition;
}

}  // namespace epochcast::core
