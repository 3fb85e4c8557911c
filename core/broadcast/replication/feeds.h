#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "core/broadcast/logs/logs.h"
#include "core/broadcast/replication/copies.h"
#include "core/membership/membership.h"

namespace epochcast::core {

// Sends each peer the logs that it takes from this node: the one written here, and any that it asks to have relayed.
// A payload crosses a link once, unless the peer's echo shows that it was lost. A slow peer costs a window, not a
// queue.
class Feeds {
 public:
  Feeds(const Config& config, const Membership& membership, const Logs& logs, const Copies& copies)
      : config_(config), membership_(membership), logs_(logs), copies_(copies) {}

  // Call it when anything about `origin` changes, here or on a peer. `own` says that this node is its origin.
  void Review(OriginId origin, bool own);
  void Forget(Slot peer) { feeds_[peer].clear(); }

  // Picks the batches for the next message to `peer`. Returns whether they fill it, so that more may be waiting.
  bool Take(Slot peer, std::vector<BatchPtr>& batches);

 private:
  struct Feed {
    uint64_t BytesInFlight(const Copy& copy) const { return sent_bytes - std::min(sent_bytes, copy.synced_bytes); }

    bool own = false;
    Seq sent;
    uint64_t sent_bytes = 0;
    // Once the peer echoes this serial, it has everything through `due`, or else something was lost.
    uint64_t due_by_serial = 0;
    Seq due;
  };

  void RewindIfLost(Slot peer, const Copy& copy, Feed& feed) const;

  const Config& config_;
  const Membership& membership_;
  const Logs& logs_;
  const Copies& copies_;
  BySlot<std::map<OriginId, Feed>> feeds_;  // Only those with something to send, or in flight.
};

}  // namespace epochcast::core
