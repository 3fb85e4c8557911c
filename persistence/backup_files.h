#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "persistence/backup_format.h"
#include "persistence/file.h"

namespace epochcast::persistence {

// Saves the chunks of a backup. The file gets its name only once it is whole, verified and synced.
class BackupSaver {
 public:
  // Refuses a directory that has data in it.
  static absl::StatusOr<std::unique_ptr<BackupSaver>> Create(const std::filesystem::path& directory);
  // Removes an unfinished file.
  ~BackupSaver();

  absl::Status Append(std::string_view chunk);
  absl::Status Finish();

  // A place beside the file for the caller's work, which goes with this object.
  std::filesystem::path scratch() const { return file_.path().parent_path() / kBackupScratchName; }

 private:
  explicit BackupSaver(File file) : file_(std::move(file)) {}

  File file_;
  BackupDecoder decoder_;
  bool finished_ = false;
};

// Builds a store from a backup, which is its directory or its file. Refuses a data directory that has data in it.
// On failure, or if interrupted, it leaves no store, and no node starts there until it has been run again.
absl::Status Restore(const std::filesystem::path& backup, const std::filesystem::path& data_dir);

}  // namespace epochcast::persistence
