#pragma once

#include "epochcast/internal/peer.pb.h"
#include "epochcast/internal/records.pb.h"

namespace epochcast::core {

// How the sender of a message stands to the store and boot last met under its name.
enum class Acquaintance {
  kSameBoot,
  kNewBoot,
  kNewStore,
  kStale,    // An earlier boot, a store that has lost writes, or one that has been replaced.
  kUnproven  // Another boot, without the history to judge it by.
};

// Judges the sender, and makes it the one that is `known` unless it is stale or unproven.
Acquaintance Meet(const internal::Envelope& sender, internal::RosterRecord::Peer& known);

}  // namespace epochcast::core
