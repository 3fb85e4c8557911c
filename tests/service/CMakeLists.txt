epochcast_test(members_test SOURCES members_test.cc LIBRARIES epochcast_addresses)
epochcast_test(memory_pool_test SOURCES memory_pool_test.cc LIBRARIES epochcast_memory)
epochcast_test(node_test SOURCES node_test.cc LIBRARIES epochcast_service epochcast_api_grpc epochcast_internal_grpc
                                                        epochcast_health)
target_compile_definitions(node_test PRIVATE MAKE_CERTS="${PROJECT_SOURCE_DIR}/scripts/make-certs")
