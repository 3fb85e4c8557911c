#pragma once

#include "core/config.h"
#include "core/epoch/epoch_change.h"
#include "core/ids.h"
#include "core/time.h"

namespace epochcast::core {

// What every election on a node knows of the cluster at one instant.
struct ClusterView {
  struct Peer {
    BootId boot;
    // When a piece of its table last came. The next heartbeat echoes that one's send time.
    Instant current_at = kLongAgo;
    // The latest of this node's send times that came back with all that the peer acknowledges.
    Instant echoed = kLongAgo;
    // The latest that came back with its whole table.
    Instant table_as_of = kLongAgo;
    // It is a voter, and its table is whole and from after it heard this boot.
    bool vouches = false;
    bool old_leases_may_run = false;
  };

  // The lowest timestamp above `ts` that is this node's to offer. No two members ever offer the same one.
  EpochTs OwnTsAbove(EpochTs ts) const { return TsAbove(std::max(ts, start_ts), config.self); }

  const Config& config;
  Instant now;
  bool may_promise = false;  // This node is no learner.
  bool old_leases_may_run = false;
  SlotSet current;  // Peers whose tables are fresh.
  SlotSet voters;
  SlotSet quorate;
  BySlot<Peer> peers;
  EpochTs start_ts;  // Of the cluster.
  WriteId next_write;
  WriteId synced_write;
};

}  // namespace epochcast::core
