#pragma once

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/config.h"
#include "core/epoch/calls.h"
#include "core/epoch/campaigners.h"
#include "core/epoch/election_table.h"
#include "core/epoch/eventual_sequence.h"
#include "core/epoch/handover.h"
#include "core/epoch/old_leases.h"
#include "core/membership/membership.h"

namespace epochcast::core {

struct EpochStatus {
  std::optional<Epoch> epoch;  // Of the cluster's own election.
  Duration lease_left{};       // If this node leads it.
  uint64_t leader_changes = 0;
  size_t elections = 0;
  size_t names = 0;  // In memory: the live elections, the cluster's own, and those that are about to be folded.
  size_t watchers = 0;
  size_t candidates = 0;
  std::map<std::string, Duration> round_trips;  // To each peer that this node reaches, by name.
  Duration old_leases_left{};                   // After a restore, named elections wait for this long.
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
  EpochCore(const EpochCore&) = delete;

  void OnPeerMessage(const std::string& sender, Incoming&& message, Moment moment);
  void OnLinkUp(const std::string& peer) { membership_.OnLinkUp(peer); }
  void OnOtherLane(const LaneReport& report);
  // Every write through `id` is synced.
  void OnSynced(WriteId id, Moment moment);
  void OnRequest(CallId call, Request&& request, Moment moment);
  // Gives up what can be given up, tells holders, and ends the other calls.
  void Stop(Moment moment);

  EpochEffects Poll(Moment moment);

  // What a Watch would show first.
  absl::StatusOr<std::optional<Epoch>> Current(const Watch& watch) const;
  absl::StatusOr<ElectionPage> ListElections(const std::string& after) const;
  // After Stop: every holder has moved, resigned or lost, and the heartbeats that say so have been handed out.
  bool stopped() const;
  ClusterId cluster() const { return membership_.roster().cluster(); }
  const Membership& membership() const { return membership_; }
  EpochStatus status() const;

 private:
  void Handle(CallId call, Watch& watch);
  void Handle(CallId call, Join& join) { campaigners_.Handle(call, join, CheckTakesCandidates()); }
  void Handle(CallId call, Campaigns& request) { campaigners_.Handle(call, request, CheckTakesCandidates()); }
  void Handle(CallId call, KeepAlive keep_alive) { campaigners_.Handle(call, keep_alive); }
  void Handle(CallId call, Resign resign) { campaigners_.Handle(call, resign); }
  void Handle(CallId call, Close);
  void End(CallId call, absl::Status status);
  void DismissClients();

  absl::Status CheckServing(bool eventual) const;
  absl::Status CheckTakesCandidates() const;

  void ApplyHeartbeat(Slot from, const internal::Heartbeat& heartbeat, Instant now);
  void Reconfigure();
  void Survey(Instant now);
  void Learn(Moment moment);
  void NoteOwnEpoch();
  internal::Heartbeat Compose(Slot to);

  Config config_;
  EpochEffects out_;
  Membership membership_;
  ClusterView view_;
  bool view_changed_ = true;
  BySlot<std::optional<int64_t>> echoes_;
  BySlot<std::optional<Duration>> round_trips_;

  EventualSequence eventual_;
  Watchers eventual_watchers_;
  ElectionTable table_;
  OldLeases old_leases_;
  Handover handover_{membership_, table_, old_leases_};
  Campaigners campaigners_{table_, view_, out_};
  std::map<CallId, HostedElection*> watches_;  // Null for the eventual sequence.

  std::optional<Instant> census_since_;
  EpochTs noted_ts_;
  uint64_t leader_changes_ = 0;
  bool stopping_ = false;
};

}  // namespace epochcast::core
