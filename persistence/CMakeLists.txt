add_library(
  epochcast_persistence STATIC
  backup_files.cc
  backup_format.cc
  committer.cc
  data_dir.cc
  database.cc
  file.cc
  reclaimer.cc
  store.cc
  synced_mark.cc)
target_link_libraries(
  epochcast_persistence
  PUBLIC epochcast_core absl::statusor
  PRIVATE RocksDB::rocksdb-shared PkgConfig::xxhash spdlog::spdlog absl::strings)
