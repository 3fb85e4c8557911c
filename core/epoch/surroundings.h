#pragma once

#include "core/config.h"
#include "core/ids.h"
#include "core/time.h"

namespace epochcast::core {

// What every election on a node knows of the cluster at one instant.
struct Surroundings {
  struct Peer {
    BootId boot;
    Instant current_at =
        kLongAgo;               // When its table was last confirmed. The next heartbeat echoes that one's send time.
    Instant echoed = kLongAgo;  // The latest of this node's send times that came back with its table.
    bool old_leases_may_run = false;
  };

  // The lowest timestamp above `ts` that is this node's to offer. No two members ever offer the same one.
  EpochTs OwnTsAbove(EpochTs ts) const {
    const uint64_t members = config.members.size();
    const uint64_t next = std::max(ts, floor_ts).value() + 1;
    return EpochTs(next + (config.self.value() + members - next % members) % members);
  }
  Rank LeaderOf(EpochTs ts) const { return Rank(static_cast<uint32_t>((ts.value() - 1) % config.members.size()) + 1); }

  const Config& config;
  Instant now;
  bool may_promise = false;  // This node is no learner.
  bool old_leases_may_run = false;
  RankSet current;  // Peers whose tables are fresh.
  RankSet voters;
  RankSet quorate;
  ByRank<Peer> peers;
  EpochTs floor_ts;  // Of the cluster.
  WriteId next_write;
  WriteId synced_write;
};

}  // namespace epochcast::core
