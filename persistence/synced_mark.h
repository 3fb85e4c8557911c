#pragma once

#include <cstdint>
#include <filesystem>

#include "absl/status/statusor.h"
#include "persistence/file.h"

namespace epochcast::persistence {

// A sequence number that the database is known to have synced, kept outside it. RocksDB takes a log or a manifest that
// was cut short for one torn by a crash, and this tells the two apart. It is never synced, so it is only a lower bound.
class SyncedMark {
 public:
  static absl::StatusOr<SyncedMark> Open(const std::filesystem::path& store);

  // 0 if the mark is missing or unreadable.
  uint64_t Read() const;
  void Write(uint64_t sequence);
  // For a mark that goes down, which must not come back up after a loss of power.
  absl::Status Sync() { return file_.Sync(); }
  bool IsInPlace() const { return file_.IsInPlace(); }

 private:
  explicit SyncedMark(File file) : file_(std::move(file)) {}

  File file_;
};

}  // namespace epochcast::persistence
