#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/storage/key_value.h"

namespace rocksdb {
class DB;
class Iterator;
struct Options;
}  // namespace rocksdb

namespace epochcast::persistence {

// Logs why the node cannot go on, and exits with status 1 without running anything else.
[[noreturn]] void StopNode(const absl::Status& cause);

// DATA_LOSS that names the store, what is wrong with it, and the remedy.
absl::Status DamageIn(const std::filesystem::path& store, const std::string& what);

// RocksDB, set up for a node's records. Any thread may call it. A failed read or background job stops the node.
class Database final : public core::KeyValueReader {
 public:
  enum class Mode { kCreate, kExisting };

  // Walks every record, in key order, as of the moment that it was made.
  class Snapshot {
   public:
    explicit Snapshot(const Database& database);
    ~Snapshot();

    // False at the end. The views last until the next call.
    bool Next(std::string_view& key, std::string_view& value);

   private:
    const Database& database_;
    std::unique_ptr<rocksdb::Iterator> iterator_;
    bool started_ = false;
  };

  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& path, Mode mode);
  // Opens a copy of the store at `path`, which it makes at `copy` and leaves there. Tables are only linked, so that
  // takes little space. Opening and writing change nothing at `path`.
  static absl::StatusOr<std::unique_ptr<Database>> OpenCopy(const std::filesystem::path& path,
                                                            const std::filesystem::path& copy);
  ~Database() override;

  bool Get(std::string_view key, std::string& value) const override;
  void Scan(std::string_view prefix, std::string_view from, Visitor visit) const override;
  [[noreturn]] void Damaged(const std::string& what) const override;

  // Applies all of the writes or none, and syncs them once.
  absl::Status Commit(std::span<const core::Write> writes);
  // A log that has been deleted still takes writes, which no restart finds.
  absl::Status CheckLogInPlace() const;
  // Moves everything from the write-ahead log into tables.
  absl::Status Flush();
  // Frees the space of what was erased in the range.
  void Compact(std::string_view from, std::string_view to);
  // Makes Compact return at once, from now on.
  void CancelCompactions();

  // Rises with every mutation, across restarts too.
  uint64_t sequence() const;
  uint64_t approximate_bytes() const;
  // Of the records from `from` up to `to`, without values of 4 KiB or more. Erased ones count until they are compacted.
  uint64_t approximate_bytes(std::string_view from, std::string_view to) const;
  bool has_uncompacted_erasures() const;

 private:
  // Errors name `path`, and the files are in `files`.
  static absl::StatusOr<std::unique_ptr<Database>> OpenWith(const rocksdb::Options& options,
                                                            const std::filesystem::path& path,
                                                            const std::filesystem::path& files);
  Database(std::filesystem::path path, std::unique_ptr<rocksdb::DB> db);

  std::filesystem::path path_;
  std::unique_ptr<rocksdb::DB> db_;
};

}  // namespace epochcast::persistence
