#include "persistence/stopped_store.h"

#include <fcntl.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "core/storage/records.h"
#include "core/storage/salvage.h"
#include "persistence/data_dir.h"
#include "persistence/synced_mark.h"

namespace epochcast::persistence {
namespace {

namespace keys = core::keys;

template <class... Parts>
absl::Status Refuse(const std::filesystem::path& data_dir, const Parts&... cause) {
  return absl::FailedPreconditionError(absl::StrCat("the data directory ", data_dir.string(), " ", cause...));
}

// A directory that was copied may have no lock file, and no node runs there then.
absl::StatusOr<std::optional<File>> LockWithoutWriting(const std::filesystem::path& data_dir) {
  auto lock = File::Open(data_dir / kLockName, O_RDONLY);
  if (absl::IsNotFound(lock.status())) return std::nullopt;
  if (!lock.ok()) return lock.status();
  if (lock->TryLock()) return *std::move(lock);
  return Refuse(data_dir,
                "is locked by another epochcast process. Stop its node first, or back that up while it runs: ",
                "give --endpoints in place of --data-dir");
}

absl::Status CheckRestorable(const std::filesystem::path& data_dir, const Database& records) {
  const uint32_t format = core::Load<internal::StoreLabel>(records, keys::Of(keys::Kind::kLabel)).format_version();
  if (format == 0) return DamageIn(data_dir / kStoreName, "it has no label, so its MANIFEST file has lost records");
  if (format > keys::kFormatVersion) {
    return Refuse(data_dir, "has format version ", format, ". Run a newer epochcast");
  }
  const auto founding =
      core::Load<internal::Founding>(records, keys::Of(keys::Kind::kFounding, core::Lane::kReplicate));
  if (founding.cluster_id() != 0) return absl::OkStatus();
  return Refuse(data_dir, "has never been part of a cluster. ",
                founding.backup_id() != 0 ? "Use the backup that it was restored from" : "Use another member's");
}

}  // namespace

absl::StatusOr<StoppedStore> StoppedStore::Open(const Options& options) {
  auto lock = LockWithoutWriting(options.data_dir);
  if (!lock.ok()) return lock.status();
  const std::filesystem::path store = options.data_dir / kStoreName;
  if (std::error_code error; !std::filesystem::exists(store, error) && !error) {
    return Refuse(options.data_dir, "holds no store. Name the directory that `serve --data-dir` had");
  }
  auto copy = Database::OpenCopy(store, options.scratch);
  if (!copy.ok()) return copy.status();

  StoppedStore stopped(*std::move(lock), *std::move(copy));
  absl::Status status = CheckRestorable(options.data_dir, stopped.records());
  if (status.ok()) status = stopped.CheckComplete(options);
  if (status.ok()) status = stopped.Salvage();
  if (!status.ok()) return status;
  return stopped;
}

absl::Status StoppedStore::CheckComplete(const Options& options) {
  const auto mark = SyncedMark::Open(options.scratch);
  if (!mark.ok()) return mark.status();
  const auto roster = core::Load<internal::RosterRecord>(*copy_, keys::Of(keys::Kind::kRoster, core::Lane::kReplicate));
  const char* lack = nullptr;
  if (roster.standing() == internal::STANDING_LEARNER) lack = "is a learner's, which had not finished copying";
  if (copy_->sequence() < mark->Read()) lack = "is damaged, and has lost writes that were synced";
  if (lack == nullptr) return absl::OkStatus();
  if (!options.force) return Refuse(options.data_dir, lack, ". Use another member's, or --force to save what is there");
  warnings_.emplace_back(Refuse(options.data_dir, lack).message());
  return absl::OkStatus();
}

absl::Status StoppedStore::Salvage() {
  const core::Salvage salvage = core::SalvageFrom(*copy_);
  if (salvage.left_out != 0) {
    warnings_.push_back(absl::StrCat("a restore will leave out messages that are fenced and have no verdict here, or ",
                                     "that follow such a message or one that this node lacks: ", salvage.left_out));
  }
  return copy_->Commit({&salvage.write, 1});
}

}  // namespace epochcast::persistence
