# Preloaded into nodes. It must not need a sanitizer's runtime, which is loaded after it.
add_library(disk_shim MODULE harness/disk_shim.cc)
target_include_directories(disk_shim PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(disk_shim PRIVATE -fno-sanitize=all)
target_link_options(disk_shim PRIVATE -fno-sanitize=all)
target_link_libraries(disk_shim PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(disk_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_executable(candidate harness/candidate_main.cc)
target_include_directories(candidate PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(candidate PRIVATE epochcast::client)
set_target_properties(candidate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

find_file(FAKETIME_LIBRARY libfaketimeMT.so.1 PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} /usr/lib64 /usr/lib
          PATH_SUFFIXES faketime)

set(harness await child cluster disk election epoch_recorder files loopback nemesis node relay reshaper workload)
list(TRANSFORM harness REPLACE ".+" "harness/\\0.cc")
add_executable(process_test ${harness} backup_test.cc broadcast_test.cc damage_test.cc disk_test.cc election_test.cc
                            members_test.cc random_faults_test.cc recovery_test.cc tls_test.cc)
add_dependencies(process_test candidate disk_shim epochcast)
target_compile_options(process_test PRIVATE -O0)
target_include_directories(process_test PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(
  process_test
  PRIVATE EPOCHCAST_BINARY="$<TARGET_FILE:epochcast>" CANDIDATE_BINARY="$<TARGET_FILE:candidate>"
          DISK_SHIM="$<TARGET_FILE:disk_shim>" FAKETIME_LIBRARY="${FAKETIME_LIBRARY}"
          MAKE_CERTS="${PROJECT_SOURCE_DIR}/scripts/make-certs")
target_link_libraries(process_test PRIVATE epochcast::client epochcast_api_grpc epochcast_checkers
                                           epochcast_internal_grpc GTest::gmock_main)

# The tests mostly wait, so each of CTest's jobs runs two shards side by side.
foreach(job RANGE 5)
  math(EXPR other_shard "${job} + 6")
  add_test(NAME process_test_${job}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run-shards $<TARGET_FILE:process_test> 12 ${job} ${other_shard})
  set_tests_properties(process_test_${job} PROPERTIES LABELS process TIMEOUT 600)
endforeach()

# Each waits for a minute. They run only under `ctest -C slow`.
add_test(NAME process_test_slow COMMAND process_test --gtest_brief=1 --gtest_filter=Slow* CONFIGURATIONS slow)
set_tests_properties(process_test_slow PROPERTIES LABELS slow TIMEOUT 600)
