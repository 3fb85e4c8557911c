#pragma once

#include "core/broadcast/calls.h"
#include "core/broadcast/status.h"
#include "core/config.h"

namespace epochcast::core {

// The replicate lane: logged uniform reliable broadcast and its readers, as a deterministic state machine.
// Inputs change its state, and Poll collects what follows from them.
class BroadcastCore {
 public:
  using Incoming = internal::Replication;
  using Outgoing = OutgoingReplication;
  using Request = BroadcastRequest;
  using Indication = BroadcastIndication;

  // `store` outlives the core.
  BroadcastCore(Config config, const KeyValueReader& store, Moment moment);

  void OnPeerMessage(Rank from, Incoming&& message, Moment moment);
  void OnLinkUp(Rank peer);
  // Every write through `id` is synced.
  void OnSynced(WriteId id, Moment moment);
  void OnRequest(CallId call, Request&& request, Moment moment);
  // Below `reserve_bytes` the node takes no broadcasts, and below half of that no batches from peers either.
  void OnDiskSpace(uint64_t free_bytes, uint64_t reserve_bytes);
  // Ends every call, and refuses new ones.
  void Stop(Moment moment);

  BroadcastEffects Poll(Moment moment);

  ClusterId cluster() const;
  BroadcastStatus status() const;
};

}  // namespace epochcast::core
