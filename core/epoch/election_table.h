#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/epoch/calls.h"
#include "core/epoch/candidates.h"
#include "core/epoch/election.h"
#include "core/epoch/holder_log.h"
#include "core/epoch/table_feed.h"
#include "core/epoch/watchers.h"

namespace epochcast::core {

// An election, with the clients that take part in it here.
struct HostedElection {
  explicit HostedElection(std::string election_name);

  const std::string name;  // Empty for the cluster's own.
  Candidates candidates;
  Election election;
  Watchers watchers;

  // The rest is the table's.
  TableFeed::Row row{name};  // It has no stance while the name is folded.
  bool live = false;
  Instant live_at = kLongAgo;
  bool queued = false;
  SlotSet doubted;  // Peers whose stances here are left over from a table that they are sending afresh.
  EpochTs logged_ts;
};

// Every leased election on a node, and the table of stances that its heartbeats carry. Names come into being by use.
// One that falls idle is folded into a single timestamp, so neither memory nor disk grows with the names ever used.
class ElectionTable {
 public:
  ElectionTable(const Config& config, const KeyValueReader& store, Instant now);

  // For a heartbeat to this boot.
  TableFeed::Arrival Receive(Slot from, const internal::Heartbeat& heartbeat);
  // Only a peer that `listens` gets stances. Returns whether the heartbeat may echo its send time, as in TableFeed.
  bool Send(Slot to, bool listens, uint64_t serial_echo, internal::Heartbeat& heartbeat);
  // Drops a peer's stances. `view` must still describe its old boot, which promises to it are counted from.
  void Forget(Slot peer, const ClusterView& view, EpochEffects& out);
  // For a learner: takes over every timestamp and promise that its lost disk may have had, and starts above `floor`.
  void CopyFromPeers(const ClusterView& view, EpochTs floor, EpochEffects& out);

  // Takes over every timestamp that `peers` know. Returns the longest lease that they or this node store.
  Duration RaiseToPeersTimestamps(SlotSet peers, Write& out);
  // Whether each of those is in a write by now.
  bool HasRecordedPeersTimestamps() const;
  // Forgets the members that had these slots. `view` must still describe them.
  void Vacate(SlotSet slots, const ClusterView& view);

  // A hosted stays valid while it has a watcher or a candidate.
  HostedElection& Open(const std::string& name);
  const HostedElection* Find(const std::string& name) const;
  // The live elections whose names come after `after`, up to the size of a piece.
  ElectionPage List(const std::string& after, SlotSet heard) const;
  absl::Status CheckRoomFor(const std::string& name) const;
  void Step(HostedElection& hosted, const ClusterView& view, EpochEffects& out);
  // Steps the elections that have news or a deadline. With `all`, or now and then, steps every one.
  void StepDue(bool all, const ClusterView& view, EpochEffects& out);
  void OnSynced();
  // While it is stopping, it gives up the cluster's own election, and every other as its holder lets go.
  void SetStopping(bool stopping, EpochEffects& out);

  // Whether the table has changed since the last call.
  bool TakeChanged() { return std::exchange(changed_, false); }
  bool offering() const;
  // Here or on a peer. No recovery has raised the timestamps further.
  EpochTs highest_forgotten_ts() const { return std::max(forgotten_ts_, peers_forgotten_ts_); }
  size_t live() const { return live_; }
  const std::map<std::string, HostedElection>& elections() const { return elections_; }

 private:
  void Queue(HostedElection& hosted);
  void Apply(Slot from, const internal::ElectionEntry& entry);
  void ShowEpoch(HostedElection& hosted, Instant now, EpochEffects& out);
  void DoubtStances(Slot peer);
  void DropStance(Slot peer, HostedElection& hosted);
  void Publish(HostedElection& hosted);
  void Fold(HostedElection& hosted, Write& out);

  const Config& config_;
  const Bid own_bid_;
  std::map<std::string, HostedElection> elections_;
  TableFeed feed_;
  HolderLog holder_log_;
  EpochTs forgotten_ts_;
  EpochTs peers_forgotten_ts_;

  SlotSet resending_;
  std::vector<HostedElection*> queue_;
  std::vector<std::string> writing_;
  Instant next_sweep_ = kLongAgo;
  size_t live_ = 0;
  bool changed_ = false;
  bool stopping_ = false;
};

}  // namespace epochcast::core
