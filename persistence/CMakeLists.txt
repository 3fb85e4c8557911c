add_library(
  epochcast_persistence STATIC
  backup_files.cc
  backup_format.cc
  committer.cc
  data_dir.cc
  database.cc
  file.cc
  reclaimer.cc
  stopped_store.cc
  store.cc
  synced_mark.cc
  torn_write.cc)
target_link_libraries(
  epochcast_persistence
  PUBLIC epochcast_core absl::statusor
  PRIVATE RocksDB::rocksdb-shared PkgConfig::isal PkgConfig::xxhash spdlog::spdlog absl::strings)

# Nothing here refers to it, so it is linked as an object rather than from the archive.
add_library(epochcast_fast_crc32c OBJECT fast_crc32c.cc)
target_link_libraries(epochcast_fast_crc32c PRIVATE PkgConfig::isal)
target_link_libraries(epochcast_persistence INTERFACE $<TARGET_OBJECTS:epochcast_fast_crc32c> PkgConfig::isal)
add_dependencies(epochcast_persistence epochcast_fast_crc32c)
