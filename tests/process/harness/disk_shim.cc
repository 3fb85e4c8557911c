// Preloaded into a node, this stands between RocksDB and the kernel and plays the disk that a DiskState describes.

#include <dlfcn.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "tests/process/harness/disk_state.h"
#include "tests/process/harness/shared_file.h"

#define REAL(function)                                                                             \
  [] {                                                                                             \
    static const auto real = reinterpret_cast<decltype(&::function)>(dlsym(RTLD_NEXT, #function)); \
    return real;                                                                                   \
  }()

namespace epochcast::process {
namespace {

const char* const state_path = std::getenv(kDiskStateVariable);
DiskState* const disk = state_path == nullptr ? nullptr : MapShared<DiskState>(state_path).release();
const char* const fixed_delay = std::getenv(kSyncDelayVariable);

int Fail(int error) {
  errno = error;
  return -1;
}

// False if the disk has no room.
bool AdmitWrite(int descriptor, size_t size) {
  struct stat status{};
  if (disk == nullptr || descriptor <= STDERR_FILENO || fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    return true;
  }
  const auto bytes = static_cast<int64_t>(size);
  if (disk->writes_fail || (disk->space_is_limited && disk->free_bytes < bytes)) return false;
  disk->free_bytes -= bytes;

  // A file shorter than its entry was truncated, or is a new one on a recycled inode.
  DiskState::File& file = disk->FileOf(status.st_ino);
  if (!file.known || status.st_size < file.durable_bytes) file.durable_bytes = status.st_size;
  file.known = true;
  return true;
}

int Sync(int descriptor, int (*real)(int)) {
  if (fixed_delay != nullptr) usleep(std::strtoul(fixed_delay, nullptr, 10));
  if (disk == nullptr) return real(descriptor);

  // A sync covers only what was written before it began.
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return -1;
  if (const uint32_t delay = disk->sync_delay_micros; delay != 0) usleep(delay);
  if (disk->syncs == DiskState::Syncs::kStall) ++disk->stalled_syncs;
  while (disk->syncs == DiskState::Syncs::kStall) usleep(5000);
  if (disk->syncs == DiskState::Syncs::kFail) return Fail(EIO);

  // The state decides what survives. The real disk is left alone, so its other users cannot stall a test.
  DiskState::File& file = disk->FileOf(status.st_ino);
  file.durable_bytes = status.st_size;
  file.known = true;
  return 0;
}

template <class Space>
int LimitSpace(int result, Space* space) {
  if (result == 0 && disk != nullptr && disk->space_is_limited) {
    space->f_bfree = space->f_bavail = std::max<int64_t>(disk->free_bytes, 0) / space->f_frsize;
  }
  return result;
}

}  // namespace

extern "C" {

ssize_t write(int descriptor, const void* bytes, size_t size) {
  return AdmitWrite(descriptor, size) ? REAL(write)(descriptor, bytes, size) : Fail(ENOSPC);
}

ssize_t pwrite(int descriptor, const void* bytes, size_t size, off_t offset) {
  return AdmitWrite(descriptor, size) ? REAL(pwrite)(descriptor, bytes, size, offset) : Fail(ENOSPC);
}

ssize_t pwrite64(int descriptor, const void* bytes, size_t size, off64_t offset) {
  return AdmitWrite(descriptor, size) ? REAL(pwrite64)(descriptor, bytes, size, offset) : Fail(ENOSPC);
}

int fsync(int descriptor) { return Sync(descriptor, REAL(fsync)); }

int fdatasync(int descriptor) { return Sync(descriptor, REAL(fdatasync)); }

int statvfs(const char* path, struct statvfs* space) noexcept { return LimitSpace(REAL(statvfs)(path, space), space); }

int statvfs64(const char* path, struct statvfs64* space) noexcept {
  return LimitSpace(REAL(statvfs64)(path, space), space);
}

}  // extern "C"

}  // namespace epochcast::process
