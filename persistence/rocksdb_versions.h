#pragma once

#include <memory>
#include <string>

#include "rocksdb/db.h"
#include "rocksdb/transaction_log.h"
#include "rocksdb/version.h"

// The calls whose signatures differ between the releases of RocksDB that build this, 7.8 and up.
namespace epochcast::persistence {

// The second name can go once no supported system has a RocksDB before 10.
#if ROCKSDB_MAJOR >= 10
using WalFile = rocksdb::WalFile;
#else
using WalFile = rocksdb::LogFile;
#endif

// The second form can go once no supported system has a RocksDB before 10.
inline rocksdb::Status OpenRocksDb(const rocksdb::Options& options, const std::string& path,
                                   std::unique_ptr<rocksdb::DB>& db) {
#if ROCKSDB_MAJOR >= 10
  return rocksdb::DB::Open(options, path, &db);
#else
  rocksdb::DB* unowned = nullptr;
  const rocksdb::Status opened = rocksdb::DB::Open(options, path, &unowned);
  db.reset(unowned);
  return opened;
#endif
}

// The second form can go once no supported system has a RocksDB before 9.
inline rocksdb::Status EnableFileDeletions(rocksdb::DB& db) {
#if ROCKSDB_MAJOR >= 9
  return db.EnableFileDeletions();
#else
  return db.EnableFileDeletions(/*force=*/false);
#endif
}

}  // namespace epochcast::persistence
