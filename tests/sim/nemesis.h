#pragma once

#include <optional>
#include <vector>

#include "tests/sim/world/cluster.h"

namespace epochcast::sim {

// Draws which kinds of fault a seed has, and strikes with them at random.
class Nemesis {
 public:
  // It touches only the victims, their links and their clients' calls.
  Nemesis(Cluster& cluster, SlotSet victims);

  // Ends every fault. Unless a learner needs them, it may leave a minority down for good.
  void Stop();

 private:
  using Fault = void (Nemesis::*)(Node& victim);

  struct Snapshot {
    Records records;
    int store_generation = 0;
  };

  void StrikeLater();

  void Crash(Node& victim);
  void CrashMidWrite(Node& victim);
  void CutPower(Node& victim);
  void StopGracefully(Node& victim);
  void Pause(Node& victim);
  void StallDisk(Node& victim);
  void FillDisk(Node& victim);
  void Wipe(Node& victim);
  void RollBack(Node& victim);
  void StepWallClock(Node& victim);
  void Partition(Node& victim);
  void CutLinks(Node& victim);
  void Flap(Node& victim);
  void Storm(Node& victim);
  void ResetConnection(Node& victim);
  void DisturbCalls(Node& victim);

  // Members that lost a store and do not yet vote again.
  SlotSet Lost();
  bool MayLoseStore(const Node& victim);
  bool EveryPeerCanTell(const Node& victim, const Records& snapshot);
  SlotSet AnyOf(SlotSet slots) { return slots & SlotSet::FromBits(random_.Next()); }
  Duration Span() { return random_.Spread(longest_fault_ / 32, longest_fault_); }
  void Later(Duration delay, std::function<void()> event);
  void StartLater(Node& victim);
  void HealLater(SlotSet left, SlotSet right);

  Cluster& cluster_;
  World& world_;
  Random& random_;
  SlotSet victims_;
  std::vector<Fault> faults_;
  Duration longest_gap_;
  Duration longest_fault_;
  bool stopped_ = false;
  SlotSet lost_;
  core::BySlot<std::optional<Snapshot>> snapshots_;
  core::BySlot<std::array<uint64_t, 2>> rolled_back_store_ids_;  // By lane.
};

}  // namespace epochcast::sim
