add_subdirectory(driver)

# The parts that need no gRPC.
add_library(epochcast_addresses STATIC address.cc members.cc resolver.cc)
target_link_libraries(epochcast_addresses PUBLIC epochcast_core PRIVATE Threads::Threads)
add_library(epochcast_memory STATIC memory/budget.cc memory/pool.cc)
target_link_libraries(epochcast_memory PUBLIC epochcast_core)

epochcast_proto_library(epochcast_access_format access/access.proto)
add_library(epochcast_access STATIC access/access_file.cc access/permit.cc access/rules.cc)
target_link_libraries(epochcast_access PUBLIC epochcast_core PRIVATE epochcast_access_format spdlog::spdlog)

epochcast_proto_library(epochcast_health health.proto)

add_library(
  epochcast_service STATIC
  admin_calls.cc
  api_call.cc
  broadcast_calls.cc
  chores.cc
  client_calls.cc
  codec.cc
  dialler.cc
  epoch_calls.cc
  event_loop.cc
  grpc_workarounds.cc
  health_calls.cc
  http_port.cc
  inquiry.cc
  listener.cc
  log.cc
  member_calls.cc
  memory/lane_memory.cc
  memory/request_cost.cc
  memory_calls.cc
  metrics.cc
  node.cc
  peer_links.cc
  pieces.cc
  ports.cc
  security.cc
  stream.cc
  table_calls.cc)
target_compile_definitions(epochcast_service PRIVATE EPOCHCAST_VERSION="${PROJECT_VERSION}")
# GCC raises this for sound moves of a std::variant.
target_compile_options(epochcast_service PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_link_libraries(
  epochcast_service
  PUBLIC epochcast_access epochcast_addresses epochcast_memory epochcast_persistence epochcast_tls_files spdlog::spdlog
  PRIVATE epochcast_client_logic epochcast_driver epochcast_health gRPC::grpc++ gRPC::grpc++_reflection OpenSSL::Crypto prometheus-cpp::core)
