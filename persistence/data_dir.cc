#include "persistence/data_dir.h"

#include <fcntl.h>

#include "absl/strings/str_cat.h"
#include "persistence/backup_format.h"

namespace epochcast::persistence {
namespace {

constexpr char kUnfinishedStoreName[] = "store.partial";
constexpr char kRestoreMarkName[] = "restoring";

}  // namespace

absl::StatusOr<DataDir> DataDir::Lock(const std::filesystem::path& path) {
  if (absl::Status created = CreateDirectories(path); !created.ok()) return created;
  auto lock = File::Open(path / kLockName, O_RDWR | O_CREAT);
  if (!lock.ok()) return lock.status();
  if (!lock->TryLock()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the data directory ", path.string(),
                     " is locked by another epochcast process. Stop that one, or give each node its own --data-dir"));
  }
  return DataDir(*std::move(lock));
}

bool DataDir::has_store() const {
  std::error_code ignored;
  // A link to a disk that is not mounted is a store that cannot be opened.
  return std::filesystem::symlink_status(store_path(), ignored).type() != std::filesystem::file_type::not_found;
}

absl::Status DataDir::CreateStore(absl::FunctionRef<absl::Status(Database&)> fill) const {
  const std::filesystem::path unfinished = path() / kUnfinishedStoreName;
  std::error_code ignored;
  std::filesystem::remove_all(unfinished, ignored);
  absl::Status status = [&] {
    const auto database = Database::Open(unfinished, Database::Mode::kCreate);
    if (!database.ok()) return database.status();
    const absl::Status filled = fill(**database);
    return filled.ok() ? (*database)->Flush() : filled;
  }();
  if (status.ok()) status = Rename(unfinished, store_path());
  std::filesystem::remove_all(unfinished, ignored);
  return status;
}

absl::Status DataDir::BeginRestore() const { return CreateEmptyFile(path() / kRestoreMarkName); }

void DataDir::EndRestore() const {
  std::error_code ignored;
  std::filesystem::remove(path() / kRestoreMarkName, ignored);
}

bool DataDir::restore_begun() const {
  std::error_code ignored;
  return std::filesystem::exists(path() / kRestoreMarkName, ignored);
}

absl::Status CheckUnused(const std::filesystem::path& path) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    const std::string name = entry.path().filename();
    if (name == kLockName || name == kRestoreMarkName || name == kUnfinishedStoreName ||
        name == kUnfinishedBackupName || name == kBackupScratchName || name == "lost+found") {
      continue;
    }
    return absl::FailedPreconditionError(absl::StrCat(path.string(), " already holds data (", name,
                                                      "), which is never overwritten. Name a new or empty directory"));
  }
  if (!error || error == std::errc::no_such_file_or_directory) return absl::OkStatus();
  return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot use ", path.string()));
}

}  // namespace epochcast::persistence
