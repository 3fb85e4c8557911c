#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string_view>

#include "tests/sim/world/network.h"
#include "tests/sim/world/node.h"

namespace epochcast::sim {

struct ClusterOptions {
  int nodes = 3;   // They are named A, B, C and so on.
  int spares = 0;  // Further machines, which found nothing and can be added.
  Weather weather;
  Disk::Traits disk;
  bool clocks_drift = true;
  core::Config config;  // For every node, but for the members and the node's own ids.
};

// What a store holds of each log.
struct StoredLogs {
  explicit StoredLogs(const Records& records);

  core::Frontier delivered;
  core::Frontier tips;
};

// What a store holds of the decided order.
core::Prefix StoredOrder(const Records& records);

// Nodes on a network. It fails the world if a node tells a client what the disks do not yet bear out.
class Cluster {
 public:
  // The nodes are empty, and not yet started.
  Cluster(World& world, const ClusterOptions& options);

  World& world() { return world_; }
  Network& network() { return network_; }
  Node& operator[](Slot slot) { return nodes_[slot.value() - 1]; }
  auto begin() { return nodes_.begin(); }
  auto end() { return nodes_.end(); }

  // It names the machines, whether or not they are members.
  const core::Config& config() const { return machines_; }
  SlotSet everyone() const { return machines_.everyone() - retired_; }
  SlotSet running() const;

  // Whether `machines` are a majority of the voters, however far the changes that are under way have got.
  bool IsMajority(SlotSet machines) const;
  // The voters, less those that are `changing`: being added or removed, as far as the operator knows.
  SlotSet steady_voters() const { return steady_voters_; }
  SlotSet changing() const { return changing_; }
  void BeginChange(Slot machine);
  void EndChange(Slot machine, bool votes);
  // The latest that any node has adopted.
  const core::Configuration& latest_members() const { return latest_members_; }
  // For a restore, which founds the cluster again.
  void ForgetMembers(const core::Configuration& founders) { latest_members_ = founders; }
  bool has_spares() const { return has_spares_; }
  static std::string AddressOf(const std::string& name) { return name + ":7501"; }

  void Start(SlotSet slots);
  // Empties a machine, and brings its flags up to date.
  void Wipe(Slot machine);
  // Switches off for good the machines that are no members. The others get the same flags, as if they had founded it.
  void RetireSpares();
  // Another machine, empty and not yet started, that is given a member's name and gets all that is sent to it.
  Node& AddRival(Slot slot);
  // The running nodes have delivered and ordered the same, and hold nothing else.
  bool Converged() const;

  // They see every message as it is sent.
  std::function<void(Slot from, Slot to, const internal::Heartbeat&)> control_tap;
  std::function<void(Slot from, Slot to, const internal::Replication&)> replicate_tap;
  std::function<void(const Node&)> control_flushed = [](const Node&) {};

 private:
  void Connect(Node& node);
  void GiveFlags(Slot machine);
  void NoteMembers(const Node& node, const core::Membership& membership);
  bool IsOnMajority(core::Position position) const;
  template <class Core>
  void Send(Slot from, Slot to, core::Lane which, Lane<Core>& lane, typename Core::Incoming&& message);
  void SendHeartbeat(Slot from, Slot to, internal::Heartbeat&& message);
  void SendReplication(Slot from, Slot to, core::OutgoingReplication&& outgoing);
  void OnLinkUp(Slot from, Slot to);
  void Audit(const Node& node, const core::BroadcastIndication& indication);

  World& world_;
  const bool has_spares_;
  core::Config machines_;
  SlotSet steady_voters_, changing_, retired_;
  core::Configuration latest_members_;
  std::deque<Node> nodes_;
  std::optional<Node> rival_;
  Network network_;
};

}  // namespace epochcast::sim
