#include "persistence/backup_files.h"

#include <fcntl.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "core/limits.h"
#include "core/storage/restorer.h"
#include "persistence/data_dir.h"
#include "persistence/store.h"

namespace epochcast::persistence {
namespace {

// Makes the decoder's "it" clear.
absl::Status About(const std::string& subject, const absl::Status& status) {
  return status.ok() ? status : absl::Status(status.code(), absl::StrCat(subject, ": ", status.message()));
}

constexpr char kBadStream[] = "cannot save what the node sent";

absl::StatusOr<File> OpenBackup(const std::filesystem::path& backup) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(backup, ignored)) return File::Open(backup, O_RDONLY);
  if (std::filesystem::exists(backup / kUnfinishedBackupName, ignored)) {
    return absl::DataLossError(
        absl::StrCat("the backup in ", backup.string(), " is incomplete: it was interrupted, or is still running"));
  }
  return File::Open(backup / kBackupName, O_RDONLY);
}

absl::Status Fill(File& backup, Database& database) {
  const std::string subject = absl::StrCat("cannot restore ", backup.path().string());
  BackupDecoder decoder;
  core::Restorer restorer;
  while (true) {
    const absl::StatusOr<std::string> chunk = backup.Read(4 * core::kMiB);
    if (!chunk.ok()) return chunk.status();
    if (chunk->empty()) break;
    core::Write write;
    absl::Status status = About(subject, decoder.Add(*chunk, [&](std::string_view key, std::string_view value) {
      return restorer.Add(key, value, write);
    }));
    if (status.ok()) status = database.Commit({&write, 1});
    if (!status.ok()) return status;
  }
  core::Write last[] = {{}, Label("")};
  absl::Status status = decoder.Finish();
  if (status.ok()) status = restorer.Finish(decoder.backup_id(), last[0]);
  return status.ok() ? database.Commit(last) : About(subject, status);
}

}  // namespace

absl::StatusOr<std::unique_ptr<BackupSaver>> BackupSaver::Create(const std::filesystem::path& directory) {
  absl::Status status = CheckUnused(directory);
  if (status.ok()) status = CreateDirectories(directory);
  if (!status.ok()) return status;
  auto file = File::Open(directory / kUnfinishedBackupName, O_WRONLY | O_CREAT);
  if (!file.ok()) return file.status();
  if (!file->TryLock()) {
    return absl::FailedPreconditionError(absl::StrCat("another backup is writing to ", directory.string()));
  }
  // The one that held the lock may have finished since the first look.
  if (status = CheckUnused(directory); !status.ok()) return status;
  if (ftruncate(file->descriptor(), 0) != 0) return absl::ErrnoToStatus(errno, file->path().string());
  std::error_code ignored;
  std::filesystem::remove_all(directory / kBackupScratchName, ignored);
  return std::unique_ptr<BackupSaver>(new BackupSaver(*std::move(file)));
}

BackupSaver::~BackupSaver() {
  std::error_code ignored;
  std::filesystem::remove_all(scratch(), ignored);
  if (!finished_) std::filesystem::remove(file_.path(), ignored);
}

absl::Status BackupSaver::Append(std::string_view chunk) {
  const absl::Status verified =
      decoder_.Add(chunk, [](std::string_view, std::string_view) { return absl::OkStatus(); });
  return verified.ok() ? file_.Append(chunk) : About(kBadStream, verified);
}

absl::Status BackupSaver::Finish() {
  absl::Status status = About(kBadStream, decoder_.Finish());
  if (status.ok()) status = file_.Sync();
  if (status.ok()) status = Rename(file_.path(), file_.path().parent_path() / kBackupName);
  finished_ = status.ok();
  return status;
}

absl::Status Restore(const std::filesystem::path& backup, const std::filesystem::path& data_dir) {
  auto file = OpenBackup(backup);
  if (!file.ok()) return file.status();
  // Once so as to leave no lock file among another's data, and once more when nobody else can add any.
  if (absl::Status unused = CheckUnused(data_dir); !unused.ok()) return unused;
  const auto directory = DataDir::Lock(data_dir);
  if (!directory.ok()) return directory.status();
  if (absl::Status unused = CheckUnused(data_dir); !unused.ok()) return unused;
  absl::Status status = directory->BeginRestore();
  if (status.ok()) status = directory->CreateStore([&](Database& database) { return Fill(*file, database); });
  if (status.ok()) directory->EndRestore();
  return status;
}

}  // namespace epochcast::persistence
