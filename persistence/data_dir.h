#pragma once

#include <filesystem>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "persistence/database.h"
#include "persistence/file.h"

namespace epochcast::persistence {

inline constexpr char kLockName[] = "lock";
inline constexpr char kStoreName[] = "store";

// A data directory that no other process uses while this object lives.
class DataDir {
 public:
  // Creates the directory if need be.
  static absl::StatusOr<DataDir> Lock(const std::filesystem::path& path);

  bool has_store() const;
  // Builds a store aside and then renames it, so a store that lacks a file is damaged and never merely new.
  absl::Status CreateStore(absl::FunctionRef<absl::Status(Database&)> fill) const;

  // From BeginRestore until EndRestore, through any crash, a directory without a store is not a new one.
  absl::Status BeginRestore() const;
  void EndRestore() const;
  bool restore_begun() const;

  std::filesystem::path path() const { return lock_.path().parent_path(); }
  std::filesystem::path store_path() const { return path() / kStoreName; }

 private:
  explicit DataDir(File lock) : lock_(std::move(lock)) {}

  File lock_;
};

// Refuses a directory that holds anything but what an interrupted backup or restore leaves. It need not exist.
absl::Status CheckUnused(const std::filesystem::path& path);

}  // namespace epochcast::persistence
