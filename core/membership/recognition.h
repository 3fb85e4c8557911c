#pragma once

#include "epochcast/internal/peer.pb.h"
#include "epochcast/internal/records.pb.h"

namespace epochcast::core {

// How the sender of a message stands to the store and boot last met under its name.
enum class Recognition {
  kSameBoot,
  kNewBoot,
  kNewStore,
  kApplicant,  // Another store, which may not take the place of the known one yet.
  kStale,      // An earlier boot, a store that has lost writes, or one that has been replaced.
  kUnproven    // Another boot, without the history to judge it by, or another store, in a message that may be late.
};

struct Circumstances {
  bool fresh = false;           // The message was composed after the known boot was met.
  bool same_cluster = false;    // Both ends are in one.
  bool known_is_heard = false;  // So another store is a second process, and no successor.
};

// Judges the sender, and makes it the one that is `known` if it is that store or may replace it.
Recognition Meet(const internal::Envelope& sender, Circumstances circumstances, internal::RosterRecord::Peer& known);

}  // namespace epochcast::core
