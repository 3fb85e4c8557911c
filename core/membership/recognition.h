#pragma once

#include "epochcast/internal/peer.pb.h"
#include "epochcast/internal/records.pb.h"

namespace epochcast::core {

// How the sender of a message stands to the store and boot last met under its name.
enum class Recognition {
  kSameBoot,
  kNewBoot,
  kNewStore,
  kStale,    // An earlier boot, a store that has lost writes, or one that has been replaced.
  kUnproven  // Another boot, without the history to judge it by, or another store, in a message that may be late.
};

// Judges the sender, and makes it the one that is `known` unless it is stale or unproven. A `fresh` message
// was composed after the known boot was met.
Recognition Meet(const internal::Envelope& sender, bool fresh, internal::RosterRecord::Peer& known);

}  // namespace epochcast::core
