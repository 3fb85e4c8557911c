#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "persistence/database.h"
#include "persistence/file.h"

namespace epochcast::persistence {

// All that a stopped node holds, as the source of a backup. No node starts in its directory while this object lives,
// and nothing there is written.
class StoppedStore {
 public:
  struct Options {
    std::filesystem::path data_dir;
    std::filesystem::path scratch;  // Does not exist yet. The caller removes it.
    bool force = false;             // Takes a store that is known to lack what its member once had.
  };

  static absl::StatusOr<StoppedStore> Open(const Options& options);

  const Database& records() const { return *copy_; }
  // What a restore will lack, for the operator.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  StoppedStore(std::optional<File> lock, std::unique_ptr<Database> copy)
      : lock_(std::move(lock)), copy_(std::move(copy)) {}

  absl::Status CheckComplete(const Options& options);
  absl::Status Salvage();

  std::optional<File> lock_;
  std::unique_ptr<Database> copy_;
  std::vector<std::string> warnings_;
};

}  // namespace epochcast::persistence
