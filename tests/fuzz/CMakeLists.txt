add_library(epochcast_fuzz_targets STATIC recording.cc targets.cc)
target_link_libraries(epochcast_fuzz_targets PUBLIC epochcast_core epochcast_addresses)
target_compile_options(epochcast_fuzz_targets PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

epochcast_test(properties_test SOURCES properties_test.cc LIBRARIES epochcast_fuzz_targets)

# Only the fuzz preset can link it.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cc)
target_link_libraries(fuzzer PRIVATE epochcast_fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
