#include "tests/sim/lone_fault.h"

namespace epochcast::sim {

void StrikeAlone(Cluster& cluster, Node& victim, LoneFault fault, Duration span) {
  World& world = cluster.world();
  const SlotSet others = cluster.everyone() - victim.only();
  world.Trace("nemesis", "strikes ", victim.name(), " alone with fault ", static_cast<int>(fault));
  if (fault == LoneFault::kStop) victim.StopGracefully();
  if (fault == LoneFault::kKill) victim.Crash(Disk::Unsynced::kKept);
  if (fault == LoneFault::kPowerCut) victim.Crash(Disk::Unsynced::kLost);
  if (fault == LoneFault::kWipe) victim.ReplaceStore();
  if (fault == LoneFault::kFreeze) victim.Pause(span);
  if (fault == LoneFault::kCutOff || fault == LoneFault::kDeafen) cluster.network().CutOneWay(others, victim.only());
  if (fault == LoneFault::kCutOff || fault == LoneFault::kMute) cluster.network().CutOneWay(victim.only(), others);
  if (fault == LoneFault::kStallCalls) {
    for (const auto& [id, call] : victim.control().calls()) call->Stall(span);
  }
  world.RunFor(span);

  world.RunUntil([&] { return !victim.stopping(); }, victim.config().lease);
  cluster.network().Heal();
  cluster.Start(victim.only());
}

}  // namespace epochcast::sim
