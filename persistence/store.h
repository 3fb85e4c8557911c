#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/storage/key_value.h"
#include "persistence/committer.h"
#include "persistence/data_dir.h"
#include "persistence/database.h"
#include "persistence/reclaimer.h"
#include "persistence/synced_mark.h"

namespace epochcast::persistence {

// One member's records, in its data directory. Any thread may call it. After a failed write or sync the process exits,
// because the write may or may not come back.
class Store {
 public:
  struct Options {
    std::filesystem::path data_dir;
    std::string name;
    std::vector<std::string> members;  // Sorted. They count only until the store is in a cluster.
    // Told how long each group of writes took to sync.
    std::function<void(std::chrono::nanoseconds)> on_sync = [](std::chrono::nanoseconds) {};
  };

  // Creates a store if the directory has none. Refuses one that is locked, damaged, another member's or too new.
  // One that has lost synced writes is made a learner, if there are members to learn from.
  static absl::StatusOr<std::unique_ptr<Store>> Open(Options options);

  // Finishes the writes that wait, and leaves nothing for the next start to replay.
  ~Store();

  // Applies the write after all earlier ones. `on_synced` runs on the store's thread.
  void Submit(core::Write write, std::function<void()> on_synced);
  // Returns once this write and all earlier ones are synced.
  void Apply(core::Write write);

  const Database& records() const { return *database_; }
  // What the disk has left for an unprivileged user. Like a write, it stops the node if the store has gone.
  uint64_t free_bytes() const;
  // About how much the records of keys and publishers take.
  uint64_t key_index_bytes() const;

 private:
  Store(Options options, DataDir directory, std::unique_ptr<Database> database, SyncedMark mark);

  void Commit(std::span<const core::Write> writes);
  // Open files go on taking writes after they have lost their names.
  void StopUnlessInPlace() const;

  Options options_;
  DataDir directory_;
  std::unique_ptr<Database> database_;
  SyncedMark mark_;
  std::optional<Reclaimer> reclaimer_;
  std::optional<Committer> committer_;
};

// The label of a store. A restored one has no name until its first start.
core::Write Label(const std::string& name);

}  // namespace epochcast::persistence
