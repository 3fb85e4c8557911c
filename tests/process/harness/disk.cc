#include "tests/process/harness/disk.h"

#include <sys/stat.h>

namespace epochcast::process {

Disk::Disk(Path directory, Child& user) : directory_(std::move(directory)) {
  const std::string state_path = directory_.string() + ".disk";
  state_ = MapShared<DiskState>(state_path.c_str());
  user.Preload(DISK_SHIM);
  user.SetVariable(kDiskStateVariable, state_path);
}

void Disk::StallSyncs() {
  state_->stalled_syncs = 0;
  state_->syncs = DiskState::Syncs::kStall;
}

void Disk::LeaveFree(uint64_t bytes) {
  state_->free_bytes = static_cast<int64_t>(bytes);
  state_->space_is_limited = true;
}

void Disk::Heal() {
  state_->syncs = DiskState::Syncs::kWork;
  state_->sync_delay_micros = 0;
  state_->space_is_limited = false;
  state_->writes_fail = false;
}

uint64_t Disk::DropUnsynced(const Luck& luck) {
  if (!std::filesystem::exists(directory_)) return 0;
  uint64_t lost = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory_)) {
    // The store overwrites its mark in place and does not sync it. The worst case is that the latest one survives.
    if (entry.path().filename() == "SYNCED") continue;
    struct stat status{};
    if (stat(entry.path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    DiskState::File& file = state_->FileOf(status.st_ino);
    if (!file.known || file.durable_bytes >= status.st_size) continue;
    file.durable_bytes += static_cast<int64_t>(luck(status.st_size - file.durable_bytes));
    std::filesystem::resize_file(entry, file.durable_bytes);
    lost += status.st_size - file.durable_bytes;
  }
  return lost;
}

void Disk::Wipe() {
  std::filesystem::remove_all(directory_);
  // Files that others put there may get the old inodes.
  for (DiskState::File& file : state_->files) {
    if (file.known) file.known = false;
  }
}

void Disk::ReplaceWith(const Path& snapshot) {
  Wipe();
  std::filesystem::copy(snapshot, directory_, std::filesystem::copy_options::recursive);
}

}  // namespace epochcast::process
