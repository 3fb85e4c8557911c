#pragma once

#include <filesystem>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace epochcast::persistence {

// An open file or directory. Every error names it.
class File {
 public:
  // `flags` are those of open(2).
  static absl::StatusOr<File> Open(std::filesystem::path path, int flags);

  File(File&& other) noexcept : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~File();

  // Reads at most `size` bytes. None means the end.
  absl::StatusOr<std::string> Read(size_t size);
  absl::Status Append(std::string_view bytes);
  absl::Status Sync();
  // False if another open file holds the lock. It lasts as long as this object.
  bool TryLock();
  // Whether its path still leads to it.
  bool IsInPlace() const;

  int descriptor() const { return descriptor_; }
  const std::filesystem::path& path() const { return path_; }

 private:
  File(std::filesystem::path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  std::filesystem::path path_;
  int descriptor_;
};

// Creates the directory and its parents, so that they survive a loss of power.
absl::Status CreateDirectories(const std::filesystem::path& path);

// Creates the file unless it exists, so that it survives a loss of power.
absl::Status CreateEmptyFile(const std::filesystem::path& path);

// Renames within a directory, so that the new name survives a loss of power.
absl::Status Rename(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace epochcast::persistence
