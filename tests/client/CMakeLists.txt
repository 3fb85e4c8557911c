epochcast_test(client_logic_test SOURCES candidacies_test.cc failover_test.cc outbox_test.cc progress_test.cc pulse_test.cc
               LIBRARIES epochcast_client_logic)
epochcast_test(client_test SOURCES client_test.cc LIBRARIES epochcast::client epochcast_tls_files OpenSSL::Crypto)
if(EPOCHCAST_BUILD_NODE)
  epochcast_test(cli_parts_test SOURCES cli_parts_test.cc LIBRARIES epochcast_cli_parts)
endif()

# Preloaded by tests/python. It must not need a sanitizer's runtime, which is loaded after it.
add_library(resolver_shim MODULE resolver_shim.cc)
target_compile_options(resolver_shim PRIVATE -fno-sanitize=all)
target_link_options(resolver_shim PRIVATE -fno-sanitize=all)
target_link_libraries(resolver_shim PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(resolver_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
