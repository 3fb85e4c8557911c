#include "persistence/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "absl/strings/str_cat.h"

namespace epochcast::persistence {
namespace {

absl::Status Cannot(const char* verb, const std::filesystem::path& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", verb, " ", path.string()));
}

absl::Status SyncParentOf(const std::filesystem::path& path) {
  auto parent = File::Open(std::filesystem::absolute(path).parent_path(), O_RDONLY | O_DIRECTORY);
  return parent.ok() ? parent->Sync() : parent.status();
}

}  // namespace

absl::StatusOr<File> File::Open(std::filesystem::path path, int flags) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0600);
  if (descriptor < 0) return Cannot((flags & O_CREAT) != 0 ? "write to" : "open", path);
  return File(std::move(path), descriptor);
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<std::string> File::Read(size_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor_, bytes.data(), size));
  if (count < 0) return Cannot("read", path_);
  bytes.resize(count);
  return bytes;
}

absl::Status File::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) return Cannot("write to", path_);
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status File::Sync() { return fsync(descriptor_) == 0 ? absl::OkStatus() : Cannot("sync", path_); }

bool File::TryLock() { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0; }

bool File::IsInPlace() const {
  struct stat opened{};
  struct stat named{};
  // Any other error is the disk's, and the next write reports it.
  if (fstat(descriptor_, &opened) != 0 || stat(path_.c_str(), &named) != 0) return errno != ENOENT && errno != ENOTDIR;
  return opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

absl::Status CreateDirectories(const std::filesystem::path& path) {
  std::filesystem::path reached;
  for (const std::filesystem::path& part : path) {
    reached /= part;
    if (std::error_code ignored; std::filesystem::is_directory(reached, ignored)) continue;
    if (mkdir(reached.c_str(), 0750) != 0) {
      // Nodes that share a parent directory may start at the same moment.
      const absl::Status refusal = Cannot("create the directory", reached);
      if (std::error_code ignored; !std::filesystem::is_directory(reached, ignored)) return refusal;
    }
    if (absl::Status synced = SyncParentOf(reached); !synced.ok()) return synced;
  }
  return absl::OkStatus();
}

absl::Status CreateEmptyFile(const std::filesystem::path& path) {
  const auto file = File::Open(path, O_WRONLY | O_CREAT);
  return file.ok() ? SyncParentOf(path) : file.status();
}

absl::Status Rename(const std::filesystem::path& from, const std::filesystem::path& to) {
  return std::rename(from.c_str(), to.c_str()) == 0 ? SyncParentOf(to) : Cannot("create", to);
}

}  // namespace epochcast::persistence
