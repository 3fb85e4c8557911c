# The parts that need no cluster.
add_library(epochcast_cli_parts STATIC cursor_file.cc flags.cc line_splitter.cc output.cc settings.cc
                                       small_file.cc stop_signals.cc table.cc text.cc)
target_include_directories(epochcast_cli_parts PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(epochcast_cli_parts PUBLIC epochcast_client_logic absl::cleanup absl::str_format)

add_executable(epochcast command_line.cc main.cc version.cc)
target_sources(epochcast PRIVATE bench.cc broadcast.cc campaign.cc client_verb.cc epochs.cc status.cc subscribe.cc
                                 trim.cc watchdog.cc)
target_sources(epochcast PRIVATE clients.cc cursors.cc elections.cc fences.cc members.cc)
target_sources(epochcast PRIVATE backup.cc dev.cc local_cluster.cc restore.cc serve.cc)
target_compile_definitions(epochcast PRIVATE EPOCHCAST_VERSION="${PROJECT_VERSION}")
target_link_libraries(epochcast PRIVATE epochcast_cli_parts epochcast::client epochcast_service absl::synchronization CLI11::CLI11)
# For their versions.
target_link_libraries(epochcast PRIVATE gRPC::grpc++ OpenSSL::Crypto RocksDB::rocksdb-shared)
# It runs once, so optimising CLI11 would only lengthen the build.
set_source_files_properties(command_line.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
