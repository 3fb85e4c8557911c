add_library(epochcast_client_headers INTERFACE)
target_include_directories(epochcast_client_headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(epochcast_client_headers INTERFACE cxx_std_20)
target_link_libraries(epochcast_client_headers INTERFACE absl::status absl::statusor absl::time)

# The node checks its own files with this too.
add_library(epochcast_tls_files STATIC openssl_lifetime.cc tls_files.cc)
target_include_directories(epochcast_tls_files PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(epochcast_tls_files PUBLIC epochcast_client_headers PRIVATE absl::cleanup absl::strings OpenSSL::Crypto)

# The library's decisions, with no gRPC, thread, clock or random source. The simulator runs them too.
add_library(epochcast_client_logic STATIC logic/campaign_line.cc logic/candidacies.cc logic/causal_past.cc
                                          logic/failover.cc logic/outbox.cc logic/progress.cc logic/pulse.cc
                                          logic/request_limits.cc logic/resume_point.cc logic/utf8.cc)
target_include_directories(epochcast_client_logic PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(epochcast_client_logic PUBLIC epochcast_api epochcast_client_headers absl::flat_hash_map absl::strings)

add_library(epochcast_client STATIC address_book.cc campaign_group.cc campaigns.cc client.cc connection.cc
                                    cursor_saver.cc endpoint.cc event_loop.cc fences.cc marked_socket.cc
                                    members.cc named_cursors.cc publisher.cc streams.cc transport.cc)
add_library(epochcast::client ALIAS epochcast_client)
target_link_libraries(epochcast_client PUBLIC epochcast_client_headers
                      PRIVATE epochcast_client_logic epochcast_tls_files gRPC::grpc++ Threads::Threads)
