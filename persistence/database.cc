#include "persistence/database.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/limits.h"
#include "core/storage/keys.h"
#include "persistence/file.h"
#include "persistence/rocksdb_versions.h"
#include "persistence/torn_write.h"
#include "rocksdb/cache.h"
#include "rocksdb/db.h"
#include "rocksdb/filter_policy.h"
#include "rocksdb/listener.h"
#include "rocksdb/slice_transform.h"
#include "rocksdb/table.h"
#include "rocksdb/transaction_log.h"
#include "spdlog/spdlog.h"

namespace epochcast::persistence {
namespace {

using core::kKiB;
using core::kMiB;

// RocksDB often names no file, or only the MANIFEST that it was reading when it opened the damaged one.
const char* OtherSuspects(const std::string& cause) {
  const auto says = [text = absl::AsciiStrToLower(cause)](const char* word) { return absl::StrContains(text, word); };
  if (says(".sst") || says(".blob") || says(".log") || says("current file")) return "";
  if (says(" blob ")) return ", in a blob file (*.blob)";
  if (!says("/manifest-")) return ", in its write-ahead log (*.log), its MANIFEST or a table (*.sst)";
  return says("no such file") ? ", or CURRENT names the wrong one" : ", or in a table (*.sst) that it lists";
}

absl::Status Explain(const std::filesystem::path& store, const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  // For a missing table, RocksDB names the last file that it tried.
  const std::string cause = absl::StrReplaceAll(status.ToString(), {{".ldb", ".sst"}});
  if (status.IsNoSpace()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the disk under ", store.string(), " is full (", cause, "). Free some space, and start again"));
  }
  if (status.IsIOError() && !status.IsPathNotFound() && !absl::StrContains(cause, "No such file")) {
    return absl::InternalError(absl::StrCat("cannot use the store ", store.string(), " (", cause,
                                            "). Check its disk, owner and permissions, and start again"));
  }
  return DamageIn(store, cause + OtherSuspects(cause));
}

void StopUnlessOk(const std::filesystem::path& store, const rocksdb::Status& status) {
  if (!status.ok()) StopNode(Explain(store, status));
}

class BackgroundErrors final : public rocksdb::EventListener {
 public:
  explicit BackgroundErrors(std::filesystem::path store) : store_(std::move(store)) {}

  void OnBackgroundError(rocksdb::BackgroundErrorReason reason, rocksdb::Status* error) override {
    // A compaction that runs out of room loses nothing, and RocksDB tries it again.
    if (reason == rocksdb::BackgroundErrorReason::kCompaction && error->IsNoSpace()) *error = rocksdb::Status::OK();
    StopUnlessOk(store_, *error);
  }

 private:
  std::filesystem::path store_;
};

// Lets filters answer the lookup of a publisher that the store has never seen.
class PublisherPrefix final : public rocksdb::SliceTransform {
 public:
  static bool Has(const rocksdb::Slice& key) {
    return key.size() >= core::keys::kRunPrefixBytes && key[0] == static_cast<char>(core::keys::Kind::kRun);
  }

  const char* Name() const override { return "epochcast.PublisherPrefix"; }
  bool InDomain(const rocksdb::Slice& key) const override { return Has(key); }
  rocksdb::Slice Transform(const rocksdb::Slice& key) const override {
    return {key.data(), core::keys::kRunPrefixBytes};
  }
};

rocksdb::BlockBasedTableOptions TableOptions() {
  rocksdb::BlockBasedTableOptions table;
  table.format_version = 5;
  table.checksum = rocksdb::kXXH3;
  table.block_size = 8 * kKiB;
  // Indexes and filters live in the cache, in pieces, so memory does not grow with the store.
  table.block_cache = rocksdb::NewLRUCache(16 * kMiB, /*num_shard_bits=*/1);
  table.cache_index_and_filter_blocks = true;
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  table.partition_filters = true;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  table.whole_key_filtering = false;
  return table;
}

// Not every file system does, and RocksDB refuses to open on one that does not.
bool TakesDirectIo(const std::filesystem::path& store) {
  return File::Open(store / "CURRENT", O_RDONLY | O_DIRECT).ok();
}

rocksdb::Options OptionsFor(const std::filesystem::path& store, Database::Mode mode) {
  rocksdb::Options options;
  options.create_if_missing = mode == Database::Mode::kCreate;
  options.listeners.push_back(std::make_shared<BackgroundErrors>(store));
  // The default mode drops everything after damage in the middle of the log, silently.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  options.track_and_verify_wals_in_manifest = true;

  options.write_buffer_size = 16 * kMiB;
  options.max_write_buffer_number = 4;
  options.memtable_prefix_bloom_size_ratio = 0.01;
  options.allow_concurrent_memtable_write = false;
  options.prefix_extractor = std::make_shared<PublisherPrefix>();
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(TableOptions()));
  options.compression = rocksdb::kNoCompression;

  // Bodies are written once and never moved. They are erased oldest first, so a blob file dies whole.
  options.enable_blob_files = true;
  options.min_blob_size = 4 * kKiB;
  options.level_compaction_dynamic_level_bytes = true;
  options.max_bytes_for_level_base = 64 * kMiB;
  options.target_file_size_base = 16 * kMiB;
  // A sync of the log would otherwise wait behind a whole table on its way to the disk.
  options.bytes_per_sync = kMiB;
  // Filling the page cache with tables that are seldom read costs a loaded node a fifth of its time.
  options.use_direct_io_for_flush_and_compaction = TakesDirectIo(store);
  // Deleting a file can take long, and must not hold up a reader.
  options.avoid_unnecessary_blocking_io = true;

  options.max_open_files = 512;
  options.max_file_opening_threads = 1;
  options.max_manifest_file_size = 16 * kMiB;
  options.info_log_level = rocksdb::WARN_LEVEL;
  options.max_log_file_size = kMiB;
  options.keep_log_file_num = 3;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  return options;
}

// RocksDB starts without these, or says little about them.
absl::Status CheckEssentialFiles(const std::filesystem::path& store) {
  bool has_current = false;
  bool has_log = false;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(store, error)) {
    has_current |= entry.path().filename() == "CURRENT";
    has_log |= entry.path().extension() == ".log";
  }
  if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot open the store ", store.string()));
  if (!has_current) return DamageIn(store, "the file CURRENT is missing");
  if (!has_log) return DamageIn(store, "its write-ahead log, a file that ends in .log, is missing");
  return absl::OkStatus();
}

// RocksDB checks its tables when it opens, but a blob file only when a reader needs it.
absl::Status CheckBlobFiles(const std::filesystem::path& store, const std::filesystem::path& directory,
                            rocksdb::DB& db) {
  StopUnlessOk(store, db.DisableFileDeletions());
  rocksdb::ColumnFamilyMetaData files;
  db.GetColumnFamilyMetaData(&files);
  for (const rocksdb::BlobMetaData& blob : files.blob_files) {
    const std::filesystem::path name = std::filesystem::path(blob.blob_file_name).filename();
    if (std::error_code missing; std::filesystem::file_size(directory / name, missing) != blob.blob_file_size) {
      return DamageIn(store, absl::StrCat("the file ", name.string(), missing ? " is missing" : " has the wrong size"));
    }
  }
  return Explain(store, EnableFileDeletions(db));
}

// RocksDB never changes a table or a blob file, and only deletes it.
absl::Status CopyFiles(const std::filesystem::path& store, const std::filesystem::path& copy) {
  namespace fs = std::filesystem;
  if (absl::Status created = CreateDirectories(copy); !created.ok()) return created;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(fs::absolute(store), error)) {
    const fs::path to = copy / entry.path().filename();
    if (to.extension() == ".sst" || to.extension() == ".blob") {
      fs::create_symlink(entry, to, error);
    } else if (entry.is_regular_file(error) && fs::copy_file(entry, to, error)) {
      fs::permissions(to, fs::perms::owner_read | fs::perms::owner_write, error);
    }
    if (error) {
      return absl::ErrnoToStatus(error.value(),
                                 absl::StrCat("cannot copy ", entry.path().string(), " to ", to.string()));
    }
  }
  return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot open the store ", store.string()));
}

// The first key after all that begin with `prefix`, or empty if there is none.
std::string PastPrefix(std::string_view prefix) {
  std::string end(prefix.substr(0, prefix.find_last_not_of('\xff') + 1));
  if (!end.empty()) ++end.back();
  return end;
}

rocksdb::Status Add(const core::Mutation& mutation, rocksdb::WriteBatch& batch) {
  using Kind = core::Mutation::Kind;
  if (mutation.kind == Kind::kPut) return batch.Put(mutation.key, mutation.value());
  if (mutation.kind == Kind::kErase) return batch.Delete(mutation.key);
  return mutation.key < mutation.end_key ? batch.DeleteRange(mutation.key, mutation.end_key) : rocksdb::Status::OK();
}

size_t EncodedBytes(std::span<const core::Write> writes) {
  constexpr size_t kFraming = 16;
  size_t bytes = kFraming;
  for (const core::Write& write : writes) {
    for (const core::Mutation& each : write.mutations) {
      bytes += kFraming + each.key.size() + each.end_key.size() + each.value().size();
    }
  }
  return bytes;
}

}  // namespace

void StopNode(const absl::Status& cause) {
  spdlog::critical("stopping: {}", std::string(cause.message()));
  spdlog::default_logger()->flush();
  std::_Exit(1);
}

absl::Status DamageIn(const std::filesystem::path& store, const std::string& what) {
  return absl::DataLossError(
      absl::StrCat("the store ", store.string(), " is damaged: ", what, ". Move ", store.parent_path().string(),
                   " aside and start the node with the same command: it then copies everything from the other members. "
                   "If no other member has the data, use `epochcast restore`"));
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& path, Mode mode) {
  return OpenWith(OptionsFor(path, mode), path, path);
}

absl::StatusOr<std::unique_ptr<Database>> Database::OpenCopy(const std::filesystem::path& path,
                                                             const std::filesystem::path& copy) {
  if (absl::Status copied = CopyFiles(path, copy); !copied.ok()) return copied;
  rocksdb::Options options = OptionsFor(path, Mode::kExisting);
  options.disable_auto_compactions = true;
  options.use_direct_io_for_flush_and_compaction = false;
  auto database = OpenWith(options, path, copy);
  if (database.ok()) return database;
  return absl::Status(database.status().code(),
                      absl::StrReplaceAll(database.status().message(), {{copy.string(), path.string()}}));
}

absl::StatusOr<std::unique_ptr<Database>> Database::OpenWith(const rocksdb::Options& options,
                                                             const std::filesystem::path& path,
                                                             const std::filesystem::path& files) {
  if (!options.create_if_missing) {
    if (absl::Status whole = CheckEssentialFiles(path); !whole.ok()) return whole;
    if (absl::Status dropped = DropTornWrites(files, path); !dropped.ok()) return dropped;
  }
  std::unique_ptr<rocksdb::DB> db;
  const rocksdb::Status opened = OpenRocksDb(options, files, db);
  if (opened.IsCorruption() && !absl::StrContains(opened.ToString(), files.string())) {
    return DamageIn(path, opened.ToString() + ", in its write-ahead log (*.log) or its MANIFEST file");
  }
  if (!opened.ok()) return Explain(path, opened);
  if (absl::Status whole = CheckBlobFiles(path, files, *db); !whole.ok()) return whole;
  return std::unique_ptr<Database>(new Database(path, std::move(db)));
}

Database::Database(std::filesystem::path path, std::unique_ptr<rocksdb::DB> db)
    : path_(std::move(path)), db_(std::move(db)) {}

Database::~Database() = default;

bool Database::Get(std::string_view key, std::string& value) const {
  const rocksdb::Status status = db_->Get({}, key, &value);
  if (status.IsNotFound()) return false;
  StopUnlessOk(path_, status);
  return true;
}

void Database::Scan(std::string_view prefix, std::string_view from, Visitor visit) const {
  const std::string end = PastPrefix(prefix);
  const rocksdb::Slice bound(end);
  rocksdb::ReadOptions options;
  options.iterate_upper_bound = end.empty() ? nullptr : &bound;
  options.prefix_same_as_start = PublisherPrefix::Has(prefix);
  options.total_order_seek = !options.prefix_same_as_start;

  const std::unique_ptr<rocksdb::Iterator> iterator(db_->NewIterator(options));
  iterator->Seek(from);
  while (iterator->Valid() && visit(iterator->key().ToStringView(), iterator->value().ToStringView())) iterator->Next();
  StopUnlessOk(path_, iterator->status());
}

void Database::Damaged(const std::string& what) const { StopNode(DamageIn(path_, what)); }

absl::Status Database::Commit(std::span<const core::Write> writes) {
  rocksdb::WriteBatch batch(EncodedBytes(writes));
  for (const core::Write& write : writes) {
    for (const core::Mutation& mutation : write.mutations) {
      if (const rocksdb::Status added = Add(mutation, batch); !added.ok()) return Explain(path_, added);
    }
  }
  rocksdb::WriteOptions options;
  options.sync = true;
  return Explain(path_, db_->Write(options, &batch));
}

absl::Status Database::CheckLogInPlace() const {
  std::unique_ptr<WalFile> log;
  // A flush may replace the log during the first look.
  return db_->GetCurrentWalFile(&log).ok() ? absl::OkStatus() : Explain(path_, db_->GetCurrentWalFile(&log));
}

absl::Status Database::Flush() {
  rocksdb::FlushOptions options;
  options.allow_write_stall = true;
  return Explain(path_, db_->Flush(options));
}

void Database::Compact(std::string_view from, std::string_view to) {
  rocksdb::CompactRangeOptions options;
  options.exclusive_manual_compaction = false;
  // A table that holds both an erasure and what it erases would otherwise move down unchanged.
  options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
  const rocksdb::Slice begin(from);
  const rocksdb::Slice end(to);
  const rocksdb::Status status = db_->CompactRange(options, &begin, &end);
  if (status.IsCorruption()) StopUnlessOk(path_, status);
}

void Database::CancelCompactions() { db_->DisableManualCompaction(); }

uint64_t Database::sequence() const { return db_->GetLatestSequenceNumber(); }

uint64_t Database::approximate_bytes() const {
  using Properties = rocksdb::DB::Properties;
  uint64_t total = 0;
  for (const std::string& property :
       {Properties::kLiveSstFilesSize, Properties::kLiveBlobFileSize, Properties::kCurSizeAllMemTables}) {
    if (uint64_t bytes = 0; db_->GetIntProperty(property, &bytes)) total += bytes;
  }
  return total;
}

uint64_t Database::approximate_bytes(std::string_view from, std::string_view to) const {
  rocksdb::SizeApproximationOptions options;
  options.include_memtables = true;
  const rocksdb::Range range(from, to);
  uint64_t bytes = 0;
  StopUnlessOk(path_, db_->GetApproximateSizes(options, db_->DefaultColumnFamily(), &range, 1, &bytes));
  return bytes;
}

bool Database::has_uncompacted_erasures() const {
  rocksdb::TablePropertiesCollection tables;
  StopUnlessOk(path_, db_->GetPropertiesOfAllTables(&tables));
  return std::ranges::any_of(tables, [](const auto& table) { return table.second->num_range_deletions > 0; });
}

Database::Snapshot::Snapshot(const Database& database) : database_(database) {
  rocksdb::ReadOptions options;
  options.total_order_seek = true;
  options.fill_cache = false;
  iterator_.reset(database.db_->NewIterator(options));
}

Database::Snapshot::~Snapshot() = default;

bool Database::Snapshot::Next(std::string_view& key, std::string_view& value) {
  std::exchange(started_, true) ? iterator_->Next() : iterator_->SeekToFirst();
  StopUnlessOk(database_.path_, iterator_->status());
  if (!iterator_->Valid()) return false;
  key = iterator_->key().ToStringView();
  value = iterator_->value().ToStringView();
  return true;
}

}  // namespace epochcast::persistence
