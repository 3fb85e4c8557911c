#include "tests/sim/world/node.h"

#include "core/storage/identity.h"

namespace epochcast::sim {
namespace {

constexpr Duration kWallAtStart = std::chrono::seconds(1'800'000'000);
constexpr uint64_t kReserveBytes = 1'000'000;

}  // namespace

Node::Node(World& world, Slot machine, core::Config config, Disk::Traits disk, bool drifts)
    : world_(world),
      machine_(machine),
      config_(std::move(config)),
      drifts_(drifts),
      disk_(world, disk, [this](core::Lane lane, core::WriteId id) { OnSynced(lane, id); }),
      control_(world, *this, core::Lane::kControl),
      replicate_(world, *this, core::Lane::kReplicate) {}

void Node::Start() {
  if (running()) return;
  ++boots_;
  config_.boot_id = core::BootId(world_.random().Next() | 1);
  // The machine may have restarted too.
  if (boots_ == 1 || world_.random().Chance(0.5)) clock_ = Clock(world_.random(), drifts_);
  world_.Trace(name(), "starts");
  control_.Start(config_, disk_.reader(), prepared_);
  replicate_.Start(config_, disk_.reader(), std::exchange(prepared_, false));
  SetRoom(room_);
}

void Node::Crash(Disk::Unsynced unsynced) {
  if (!running()) return;
  world_.Trace(name(), stopping() ? "exits" : "crashes");
  // A machine that dies closes no sockets.
  const Duration patience = unsynced == Disk::Unsynced::kKept ? 1ms : 1s;
  control_.Kill(patience);
  replicate_.Kill(patience);
  disk_.Crash(unsynced);
  if (unsynced == Disk::Unsynced::kKept) on_exit();
  lanes_stopping_ = 0;
  planned_crash_.reset();
}

void Node::StopGracefully() {
  if (!running() || stopping()) return;
  world_.Trace(name(), "is asked to stop");
  lanes_stopping_ = 2;
  control_.Input([](auto& driver) { driver.Stop(); });
  replicate_.Input([](auto& driver) { driver.Stop(); });
}

void Node::OnLaneStopped() {
  InThisBoot(1ms,
             [this] { lanes_stopping_ == 1 ? Crash(Disk::Unsynced::kKept) : static_cast<void>(--lanes_stopping_); });
}

void Node::CrashDuringNextWrite(core::Lane lane, Disk::Unsynced unsynced) { planned_crash_ = {lane, unsynced}; }

void Node::Pause(Duration span) {
  if (!running()) return;
  control_.process().Pause(span);
  replicate_.process().Pause(span);
}

void Node::ReplaceStore(const Records& records) {
  Crash();
  world_.Trace(name(), records.size() == 0 ? "loses its disk" : "gets another store");
  disk_.Replace(records);
  ++store_generation_;
}

void Node::TakeSnapshot() {
  world_.Trace(name(), "is saved in a snapshot, with its memory");
  snapshot_ = disk_.Snapshot();
  control_.TakeSnapshot();
  replicate_.TakeSnapshot();
}

void Node::RevertToSnapshot() {
  world_.Trace(name(), "is reverted to the snapshot");
  MayBeStale();
  disk_.Crash(Disk::Unsynced::kLost);
  disk_.Replace(snapshot_);
  control_.RevertToSnapshot();
  replicate_.RevertToSnapshot();
}

void Node::SetRoom(Room room) {
  room_ = room;
  const uint64_t free_bytes = kReserveBytes * (room == Room::kAmple ? 400 : room == Room::kLow ? 3 : 1) / 4;
  replicate_.Input([free_bytes](auto& driver) { driver.core().OnDiskSpace(free_bytes, kReserveBytes); });
}

void Node::Relieve() {
  planned_crash_.reset();
  control_.process().Resume();
  replicate_.process().Resume();
  disk_.Stall({});
  SetRoom(Room::kAmple);
}

bool Node::IsVoter() const {
  const auto votes = [this](core::Lane lane) {
    const auto roster = disk_.synced().Read<internal::RosterRecord>(core::keys::Of(core::keys::Kind::kRoster, lane));
    return roster.standing() == internal::STANDING_VOTER;
  };
  return votes(core::Lane::kControl) && votes(core::Lane::kReplicate);
}

core::Moment Node::Now() const {
  return {core::Instant(clock_.Read(world_.now())), (kWallAtStart + world_.now() + wall_offset_).count()};
}

Time Node::When(core::Instant instant) const { return clock_.When(instant.time_since_epoch()); }

void Node::Submit(core::Lane lane, core::Write write) {
  if (world_.Traces(Detail::kMessages)) {
    std::string kinds;
    for (const core::Mutation& mutation : write.mutations) {
      kinds.append(mutation.kind == core::Mutation::Kind::kPut ? " " : " -").push_back(mutation.key[0]);
    }
    world_.Trace(name(), "writes ", static_cast<char>(lane), write.id, ":", kinds);
  }
  disk_.Submit(lane, std::move(write));
  if (planned_crash_ && planned_crash_->first == lane) {
    InThisBoot(1us, [this, unsynced = planned_crash_->second] { Crash(unsynced); });
  }
}

void Node::OnSynced(core::Lane lane, core::WriteId id) {
  if (world_.Traces(Detail::kMessages)) world_.Trace(name(), "synced ", static_cast<char>(lane), id);
  const auto report = [id](auto& driver) { driver.OnSynced(id); };
  lane == core::Lane::kControl ? control_.Input(report) : replicate_.Input(report);
}

void Node::TellOtherLane(core::Lane from, core::LaneReport report) {
  InThisBoot(20us, [this, from, report = std::move(report)] {
    const auto tell = [report](auto& driver) { driver.OnOtherLane(report); };
    from == core::Lane::kControl ? replicate_.Input(tell) : control_.Input(tell);
  });
}

void Node::Log(const core::Notice& notice) { world_.Trace(name(), "log: ", notice.text); }

void Node::RestartAsLearner() {
  Pause(1s);
  InThisBoot({}, [this] {
    world_.Trace(name(), "finds its store stale");
    if (store_generation_ == 1) return world_.Fail(name() + " takes a sound store for a stale one");
    Crash(Disk::Unsynced::kKept);
    Records records = disk_.synced();
    records.Apply(core::ForgetIdentity(records));
    disk_.Replace(records);
    Start();
  });
}

void Node::InThisBoot(Duration delay, std::function<void()> event) {
  world_.After(delay, [this, boot = boots_, event = std::move(event)] {
    if (running() && boot == boots_) event();
  });
}

}  // namespace epochcast::sim
