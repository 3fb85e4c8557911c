#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "persistence/database.h"

// A backup is one file of records, each with a checksum that covers all before it. docs/storage.md has the layout.
namespace epochcast::persistence {

inline constexpr char kBackupName[] = "epochcast.backup";
inline constexpr char kUnfinishedBackupName[] = "epochcast.backup.partial";
inline constexpr char kBackupScratchName[] = "epochcast.backup.scratch";

// Turns a database, as it is at construction, into the bytes of a backup.
class BackupEncoder {
 public:
  BackupEncoder(const Database& database, uint64_t backup_id);

  // At most 1 MiB, and empty at the end. It reads the disk.
  std::string NextChunk();

 private:
  void Append(std::string_view key, std::string_view value);

  Database::Snapshot snapshot_;
  std::string pending_;
  uint64_t checksum_ = 0;
  bool ended_ = false;
};

// Checks the bytes of a backup as they come, in chunks of any size. DATA_LOSS says what is wrong with them.
class BackupDecoder {
 public:
  using Visitor = absl::FunctionRef<absl::Status(std::string_view key, std::string_view value)>;

  // Visits each stored record that the chunk completes, once it is verified.
  absl::Status Add(std::string_view chunk, Visitor visit);
  // Whether the bytes so far are a whole backup.
  absl::Status Finish() const;

  uint64_t backup_id() const { return backup_id_; }

 private:
  absl::Status TakeRecords(std::string_view& bytes, Visitor visit);
  absl::Status OnRecord(std::string_view key, std::string_view value, Visitor visit);

  std::string pending_;
  uint64_t offset_ = 0;  // Of the next record in the file.
  uint64_t checksum_ = 0;
  uint64_t backup_id_ = 0;
  bool ended_ = false;
};

}  // namespace epochcast::persistence
