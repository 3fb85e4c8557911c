#pragma once

#include <array>
#include <deque>
#include <functional>
#include <string>

#include "core/broadcast/logs/frontier.h"
#include "core/storage/records.h"
#include "tests/core/memory_store.h"
#include "tests/sim/world/world.h"

namespace epochcast::sim {

// A store's contents. The simulator never damages them, so a core that reports damage is wrong.
class Records final : public core::MemoryStore {
 public:
  [[noreturn]] void Damaged(const std::string& what) const override;

  size_t size() const { return values().size(); }

  // An empty record if there is none.
  template <class Record>
  Record Read(std::string_view key) const {
    return core::Load<Record>(*this, std::string(key));
  }
};

// Syncs each lane's writes in order and in groups, and the two lanes independently.
class Disk {
 public:
  struct Traits {
    Duration slowest_sync = 1ms;
    bool shows_unsynced = true;  // To reads. The store's contract allows both.
  };
  enum class Unsynced { kLost, kKept, kAnyPrefix };

  Disk(World& world, Traits traits, std::function<void(core::Lane, core::WriteId)> on_synced);

  const core::KeyValueReader& reader() const { return traits_.shows_unsynced ? latest_ : synced_; }
  const Records& synced() const { return synced_; }
  // Every batch that was ever synced here, whatever became of it.
  const core::Frontier& ever_held() const { return ever_held_; }
  size_t writes(core::Lane lane) const { return queues_[Index(lane)].writes; }
  size_t puts(core::keys::Kind kind) const { return puts_[static_cast<size_t>(kind)]; }
  bool busy(core::Lane lane) const { return !queues_[Index(lane)].waiting.empty(); }

  // With every write that is under way.
  Records Snapshot() const;

  void Submit(core::Lane lane, core::Write write);
  // No sync finishes for this long. Zero ends a stall.
  void Stall(Duration span);
  void Crash(Unsynced unsynced);
  // For a node that is down.
  void Replace(const Records& records);

 private:
  struct Queue {
    std::deque<core::Write> waiting;
    size_t syncing = 0;  // The first so many of them.
    size_t writes = 0;
    Timer done;
  };

  static size_t Index(core::Lane lane) { return lane == core::Lane::kControl ? 0 : 1; }
  void BeginSync(Queue& queue);
  void FinishSync(core::Lane lane);
  void Persist(Queue& queue, size_t count);

  World& world_;
  Traits traits_;
  std::function<void(core::Lane, core::WriteId)> on_synced_;
  Records synced_;
  Records latest_;
  core::Frontier ever_held_;
  std::array<size_t, 128> puts_{};  // By kind, once synced.
  Time stalled_until_{};
  std::array<Queue, 2> queues_;
};

}  // namespace epochcast::sim
