add_subdirectory(driver)

# The parts that need no gRPC.
add_library(epochcast_addresses STATIC address.cc members.cc)
target_link_libraries(epochcast_addresses PUBLIC epochcast_core PRIVATE absl::cleanup)

epochcast_proto_library(epochcast_health health.proto)

add_library(
  epochcast_service STATIC
  admin_calls.cc
  api_call.cc
  broadcast_calls.cc
  codec.cc
  epoch_calls.cc
  event_loop.cc
  health_calls.cc
  metrics.cc
  node.cc
  peer_links.cc
  ports.cc
  security.cc
  stream.cc)
target_compile_definitions(epochcast_service PRIVATE EPOCHCAST_VERSION="${PROJECT_VERSION}")
target_link_libraries(
  epochcast_service
  PUBLIC epochcast_addresses epochcast_persistence epochcast_tls_files spdlog::spdlog
  PRIVATE epochcast_driver epochcast_health gRPC::grpc++ gRPC::grpc++_reflection OpenSSL::Crypto prometheus-cpp::pull)
