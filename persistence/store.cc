#include "persistence/store.h"

#include <future>

#include "absl/strings/str_cat.h"
#include "core/membership/member_list.h"
#include "core/storage/identity.h"
#include "core/storage/keys.h"
#include "core/storage/migration.h"
#include "core/storage/records.h"
#include "core/time.h"
#include "epochcast/internal/records.pb.h"
#include "persistence/backup_format.h"
#include "spdlog/spdlog.h"

namespace epochcast::persistence {
namespace {

namespace keys = core::keys;

absl::Status CommitOne(Database& database, const core::Write& write) { return database.Commit({&write, 1}); }

absl::Status CreateIfAbsent(const DataDir& directory, const Store::Options& options) {
  if (directory.has_store()) return absl::OkStatus();
  if (directory.restore_begun()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "a restore into ", directory.path().string(),
        " did not finish. Run `epochcast restore` again, or empty the directory to start without the backup"));
  }
  if (std::error_code ignored; std::filesystem::exists(directory.path() / kBackupName, ignored)) {
    return absl::FailedPreconditionError(absl::StrCat(
        directory.path().string(), " holds a backup. Make a data directory from it with `epochcast restore`"));
  }
  return directory.CreateStore([&](Database& database) { return CommitOne(database, Label(options.name)); });
}

// A restored store has none in its label.
std::vector<std::string> MembersOfFormat1(const internal::StoreLabel& label, const Store::Options& options) {
  return label.members().empty() ? options.members : std::vector(label.members().begin(), label.members().end());
}

bool HasOtherVoters(const Database& database, const Store::Options& options) {
  if (const auto members = core::StoredMembers(database, core::Lane::kReplicate)) return members->voters().size() > 1;
  return MembersOfFormat1(core::Load<internal::StoreLabel>(database, keys::Of(keys::Kind::kLabel)), options).size() > 1;
}

// Names a restored store, and migrates an old one. That is one write, so a kill leaves either format whole.
absl::Status UpdateLabel(Database& database, const Store::Options& options) {
  const auto label = core::Load<internal::StoreLabel>(database, keys::Of(keys::Kind::kLabel));
  if (label.format_version() == keys::kFormatVersion) {
    return label.name().empty() ? CommitOne(database, Label(options.name)) : absl::OkStatus();
  }
  core::Configuration members;
  for (const std::string& name : MembersOfFormat1(label, options)) members.AddFounder(name);
  const auto now = std::chrono::duration_cast<core::Duration>(std::chrono::system_clock::now().time_since_epoch());
  const core::Write writes[] = {core::MigrateFromFormat1(database, members, members.SlotOf(options.name), now.count()),
                                Label(options.name)};
  spdlog::info("migrating the store from format 1 to format {}, which earlier releases do not open",
               keys::kFormatVersion);
  return database.Commit(writes);
}

absl::Status CheckLabel(const DataDir& directory, const Database& database, const Store::Options& options) {
  internal::StoreLabel label;
  std::string value;
  if (!database.Get(keys::Of(keys::Kind::kLabel), value) || !label.ParseFromString(value)) {
    return DamageIn(directory.store_path(), "it has no label, so its MANIFEST file has lost records");
  }
  const auto refuse = [&](const auto&... cause) {
    return absl::FailedPreconditionError(absl::StrCat("the data directory ", directory.path().string(), " ", cause...));
  };
  if (label.format_version() == 0 || label.format_version() > keys::kFormatVersion) {
    return refuse("has format version ", label.format_version(), ", and this epochcast reads 1 to ",
                  keys::kFormatVersion, ". Run a newer epochcast");
  }
  const bool restored = label.name().empty();
  if (!restored && label.name() != options.name) {
    return refuse("belongs to member ", label.name(), ", not ", options.name, ". Check --name and --data-dir");
  }
  return absl::OkStatus();
}

absl::Status RecoverFromLostWrites(const DataDir& directory, Database& database, SyncedMark& mark, bool has_peers) {
  if (database.sequence() >= mark.Read()) return absl::OkStatus();
  const std::string loss = "its write-ahead log (*.log) or its MANIFEST file has lost writes that were synced";
  if (!has_peers) return DamageIn(directory.store_path(), loss);
  spdlog::warn("the store {} is damaged: {}. This node becomes a learner, and repairs it from the other members",
               directory.store_path().string(), loss);
  if (absl::Status forgot = CommitOne(database, core::ForgetIdentity(database)); !forgot.ok()) return forgot;
  mark.Write(database.sequence());
  return mark.Sync();
}

}  // namespace

core::Write Label(const std::string& name) {
  internal::StoreLabel label;
  label.set_format_version(keys::kFormatVersion);
  label.set_name(name);
  core::Write write;
  write.Put(keys::Of(keys::Kind::kLabel), label.SerializeAsString());
  return write;
}

absl::StatusOr<std::unique_ptr<Store>> Store::Open(Options options) {
  auto directory = DataDir::Lock(options.data_dir);
  if (!directory.ok()) return directory.status();
  if (absl::Status created = CreateIfAbsent(*directory, options); !created.ok()) return created;
  auto database = Database::Open(directory->store_path(), Database::Mode::kExisting);
  if (!database.ok()) return database.status();
  auto mark = SyncedMark::Open(directory->store_path());
  if (!mark.ok()) return mark.status();

  absl::Status status = CheckLabel(*directory, **database, options);
  if (status.ok()) status = RecoverFromLostWrites(*directory, **database, *mark, HasOtherVoters(**database, options));
  // Only now, since a write would hide that others are missing.
  if (status.ok()) status = UpdateLabel(**database, options);
  if (!status.ok()) return status;
  return std::unique_ptr<Store>(
      new Store(std::move(options), *std::move(directory), *std::move(database), *std::move(mark)));
}

Store::Store(Options options, DataDir directory, std::unique_ptr<Database> database, SyncedMark mark)
    : options_(std::move(options)),
      directory_(std::move(directory)),
      database_(std::move(database)),
      mark_(std::move(mark)),
      reclaimer_(std::in_place, *database_),
      committer_(std::in_place, [this](std::span<const core::Write> writes) { Commit(writes); }) {}

Store::~Store() {
  committer_.reset();
  StopUnlessInPlace();
  reclaimer_.reset();
  if (const absl::Status flushed = database_->Flush(); !flushed.ok()) StopNode(flushed);
  mark_.Write(database_->sequence());
}

void Store::Submit(core::Write write, std::function<void()> on_synced) {
  committer_->Submit(std::move(write), std::move(on_synced));
}

void Store::Apply(core::Write write) {
  const auto synced = std::make_shared<std::promise<void>>();
  const std::future<void> wait = synced->get_future();
  Submit(std::move(write), [synced] { synced->set_value(); });
  wait.wait();
}

uint64_t Store::free_bytes() const {
  StopUnlessInPlace();
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(directory_.store_path(), error);
  if (!error) return space.available;
  StopUnlessInPlace();
  StopNode(absl::ErrnoToStatus(error.value(), absl::StrCat("cannot use the disk under ", directory_.path().string())));
}

uint64_t Store::key_index_bytes() const {
  return database_->approximate_bytes(keys::Of(keys::Kind::kRun), keys::Past(keys::Kind::kRun));
}

void Store::StopUnlessInPlace() const {
  const absl::Status log = database_->CheckLogInPlace();
  if (!mark_.IsInPlace()) {
    StopNode(absl::DataLossError(absl::StrCat(
        "the store ", directory_.store_path().string(),
        " was deleted, moved or replaced while the node ran. Put it back and start again, or start with an empty "
        "data directory to copy everything from the other members")));
  }
  if (!log.ok()) StopNode(log);
}

void Store::Commit(std::span<const core::Write> writes) {
  const auto began = std::chrono::steady_clock::now();
  mark_.Write(database_->sequence());
  const absl::Status committed = database_->Commit(writes);
  StopUnlessInPlace();
  if (!committed.ok()) StopNode(committed);
  options_.on_sync(std::chrono::steady_clock::now() - began);
  reclaimer_->OnCommitted(writes);
}

}  // namespace epochcast::persistence
