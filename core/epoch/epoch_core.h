#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "core/config.h"
#include "core/epoch/calls.h"

namespace epochcast::core {

struct EpochStatus {
  std::optional<Epoch> epoch;  // Of the cluster's own election.
  Duration lease_left{};       // If this node leads it.
  uint64_t leader_changes = 0;
  size_t elections = 0;
  size_t watchers = 0;
  size_t candidates = 0;
};

// The control lane: heartbeats, the eventual sequence and every leased election, as a deterministic state machine.
// Inputs change its state, and Poll collects what follows from them.
class EpochCore {
 public:
  using Incoming = internal::Heartbeat;
  using Outgoing = internal::Heartbeat;
  using Request = EpochRequest;
  using Indication = EpochIndication;

  // `store` outlives the core.
  EpochCore(Config config, const KeyValueReader& store, Moment moment);

  void OnPeerMessage(Rank from, Incoming&& message, Moment moment);
  void OnLinkUp(Rank peer);
  // Every write through `id` is synced.
  void OnSynced(WriteId id, Moment moment);
  void OnRequest(CallId call, Request&& request, Moment moment);
  // Gives up what can be given up, tells holders, and ends the other calls.
  void Stop(Moment moment);

  EpochEffects Poll(Moment moment);

  // What a Watch would show first.
  absl::StatusOr<std::optional<Epoch>> Current(const Watch& watch) const;
  // After Stop: every holder has resigned or lost, and the heartbeats that say so have been handed out.
  bool stopped() const;
  ClusterId cluster() const;
  EpochStatus status() const;
};

}  // namespace epochcast::core
