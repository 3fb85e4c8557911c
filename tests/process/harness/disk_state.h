#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace epochcast::process {

// Names the file that holds a DiskState.
inline constexpr char kDiskStateVariable[] = "EPOCHCAST_SHIM_STATE";
// Makes every sync take this many microseconds longer. It needs no DiskState.
inline constexpr char kSyncDelayVariable[] = "EPOCHCAST_SHIM_SYNC_DELAY_US";

// One simulated disk, in memory that a test shares with the shim in a node. Like a page cache it outlives the node, so
// what one run leaves unsynced is still unsynced in the next. All zeros is a healthy disk.
struct DiskState {
  enum class Syncs : uint32_t { kWork, kStall, kFail };

  struct File {
    std::atomic<uint64_t> inode;
    std::atomic<bool> known;
    std::atomic<int64_t> durable_bytes;
  };

  // Finds the entry, or claims a free one.
  File& FileOf(uint64_t inode) {
    for (size_t probe = 0; probe < files.size(); ++probe) {
      File& file = files[(inode + probe) % files.size()];
      uint64_t owner = 0;
      if (file.inode.compare_exchange_strong(owner, inode) || owner == inode) return file;
    }
    std::abort();
  }

  std::atomic<Syncs> syncs;
  std::atomic<uint32_t> sync_delay_micros;
  std::atomic<uint32_t> stalled_syncs;  // How many have begun to stall.
  std::atomic<bool> space_is_limited;
  std::atomic<int64_t> free_bytes;
  std::atomic<bool> writes_fail;  // With ENOSPC, whatever statvfs says.
  std::array<File, 1 << 16> files;
};

}  // namespace epochcast::process
