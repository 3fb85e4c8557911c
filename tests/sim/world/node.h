#pragma once

#include <optional>
#include <string>

#include "core/broadcast/broadcast_core.h"
#include "core/epoch/epoch_core.h"
#include "tests/sim/world/disk.h"
#include "tests/sim/world/lane.h"

namespace epochcast::sim {

// One member: two lanes, a disk and two clocks, and what can befall them.
class Node final : private Machine {
 public:
  enum class Room { kAmple, kLow, kNone };

  // `machine` numbers it in the simulator. Once members change, its slot in the cluster may be another.
  Node(World& world, Slot machine, core::Config config, Disk::Traits disk, bool drifts);

  // Each of these three does nothing if the node is already in that state.
  void Start();
  void Crash(Disk::Unsynced unsynced = Disk::Unsynced::kLost);
  // As SIGTERM does. A lane that is paused holds it up.
  void StopGracefully();

  // Crashes while the lane's next write is under way, after the messages that left with it.
  void CrashDuringNextWrite(core::Lane lane, Disk::Unsynced unsynced = Disk::Unsynced::kLost);
  void Pause(Duration span);
  // Crashes the node, and gives it another store: an empty one, an old snapshot or a restored backup.
  void ReplaceStore(const Records& records = {});
  void SetRoom(Room room);
  void StepWallClock(Duration step) { wall_offset_ += step; }
  void SetWallClockRight() { wall_offset_ = {}; }
  // A snapshot of the machine, with its memory, can be taken once in the next boot. The clocks do not go back with it.
  void PrepareForSnapshot() { prepared_ = true; }
  void TakeSnapshot();
  void RevertToSnapshot();
  // It is no fault if the node now finds its store stale.
  void MayBeStale() { ++store_generation_; }
  // Ends pauses, stalls, a full disk and a planned crash.
  void Relieve();

  const std::string& name() const { return config_.name(); }
  Slot slot() const { return machine_; }
  SlotSet only() const { return SlotSet::Of(machine_); }
  // Its flags. Changes take effect at the next start.
  core::Config& config() { return config_; }
  const core::Config& config() const { return config_; }
  bool running() const { return control_.running(); }
  bool stopping() const { return lanes_stopping_ != 0; }
  // It would take a broadcast.
  bool ready() const { return running() && replicate_.core().ready().ok(); }
  // Its store says so, for both lanes.
  bool IsVoter() const;
  bool can_snapshot() const { return control_.has_twin(); }
  bool wall_clock_is_right() const { return wall_offset_ == Duration(); }
  int boots() const { return boots_; }
  // When `span` will have passed on its clock.
  Time TrueTimeAfter(Duration span) const { return When(Now().now + span); }
  // Counts the stores that it has had.
  int store_generation() const { return store_generation_; }

  Lane<core::EpochCore>& control() { return control_; }
  Lane<core::BroadcastCore>& replicate() { return replicate_; }
  const Lane<core::EpochCore>& control() const { return control_; }
  const Lane<core::BroadcastCore>& replicate() const { return replicate_; }
  Disk& disk() { return disk_; }
  const Disk& disk() const { return disk_; }

  // The process has ended on a machine that lives, which closes its connections.
  std::function<void()> on_exit = [] {};

 private:
  core::Moment Now() const override;
  Time When(core::Instant instant) const override;
  void Submit(core::Lane lane, core::Write write) override;
  void TellOtherLane(core::Lane from, core::LaneReport report) override;
  void Log(const core::Notice& notice) override;
  void RestartAsLearner() override;
  void OnLaneStopped() override;

  void OnSynced(core::Lane lane, core::WriteId id);
  // Runs `event` after `delay`, unless the node has gone down by then.
  void InThisBoot(Duration delay, std::function<void()> event);

  World& world_;
  const Slot machine_;
  core::Config config_;
  bool drifts_;
  Clock clock_;
  Duration wall_offset_{};
  Disk disk_;
  Room room_ = Room::kAmple;
  Lane<core::EpochCore> control_;
  Lane<core::BroadcastCore> replicate_;
  bool prepared_ = false;
  Records snapshot_;
  int boots_ = 0;
  int store_generation_ = 1;
  int lanes_stopping_ = 0;
  std::optional<std::pair<core::Lane, Disk::Unsynced>> planned_crash_;
};

}  // namespace epochcast::sim
