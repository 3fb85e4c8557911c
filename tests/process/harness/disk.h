#pragma once

#include <cstdint>
#include <functional>

#include "tests/process/harness/child.h"
#include "tests/process/harness/disk_state.h"
#include "tests/process/harness/shared_file.h"

namespace epochcast::process {

// The disk under one node's data directory, as the shim plays it.
class Disk {
 public:
  // Given how many bytes at the end of a file were not synced, says how many of them reached the disk anyway.
  using Luck = std::function<uint64_t(uint64_t unsynced)>;

  // Puts the shim into every later run of `user`.
  Disk(Path directory, Child& user);

  const Path& directory() const { return directory_; }

  void SlowSyncs(std::chrono::microseconds delay) { state_->sync_delay_micros = delay.count(); }
  void StallSyncs();
  // A sync has hung since `StallSyncs`.
  bool has_stalled() const { return state_->stalled_syncs > 0; }
  void FailSyncs() { state_->syncs = DiskState::Syncs::kFail; }
  // statvfs reports what is left of this, and writes beyond it get ENOSPC.
  void LeaveFree(uint64_t bytes);
  // Every write gets ENOSPC, with no warning from statvfs.
  void FailWrites() { state_->writes_fail = true; }
  // Ends all of the above.
  void Heal();

  // The rest need the node to be down.

  // Cuts every file that grows back to what was synced, and returns how many bytes that loses.
  uint64_t DropUnsynced(const Luck& luck);
  void Wipe();
  // Wipes it, and fills it with a copy of `snapshot`.
  void ReplaceWith(const Path& snapshot);

 private:
  Path directory_;
  Shared<DiskState> state_;
};

}  // namespace epochcast::process
