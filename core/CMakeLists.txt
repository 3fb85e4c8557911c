add_library(
  epochcast_core STATIC
  broadcast/admission.cc
  broadcast/batch.cc
  broadcast/batch_store.cc
  broadcast/broadcast_core.cc
  broadcast/catch_up.cc
  broadcast/copies.cc
  broadcast/cursor.cc
  broadcast/eraser.cc
  broadcast/errands.cc
  broadcast/feeds.cc
  broadcast/floor_transfer.cc
  broadcast/frontier.cc
  broadcast/logs.cc
  broadcast/own_log.cc
  broadcast/page_reader.cc
  broadcast/publishers.cc
  broadcast/replay.cc
  broadcast/replication.cc
  broadcast/retention.cc
  broadcast/run_index.cc
  broadcast/sources.cc
  broadcast/subscribers.cc
  broadcast/topic_filter.cc
  config.cc
  epoch/candidates.cc
  epoch/election.cc
  epoch/election_table.cc
  epoch/epoch_core.cc
  epoch/eventual_sequence.cc
  epoch/old_leases.cc
  epoch/stance.cc
  membership/acquaintance.cc
  membership/handshake.cc
  membership/membership.cc
  membership/roster.cc
  storage/identity.cc
  storage/keys.cc
  storage/restorer.cc
  text.cc)
target_include_directories(epochcast_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(
  epochcast_core
  PUBLIC epochcast_internal
         absl::btree
         absl::flat_hash_map
         absl::function_ref
         absl::inlined_vector
         absl::node_hash_map
         absl::status
         absl::statusor
         absl::strings
  PRIVATE absl::algorithm_container absl::cord absl::time PkgConfig::xxhash)
# GCC raises this for sound uses of std::optional.
target_compile_options(epochcast_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
