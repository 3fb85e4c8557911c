# Builds a GoogleTest binary and registers it with CTest. Test bodies are not worth the time that optimising takes.
function(epochcast_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LABELS")
  add_executable(${name} ${arg_SOURCES})
  target_compile_options(${name} PRIVATE -O0)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" TIMEOUT 600)
endfunction()

add_subdirectory(behaviours)
add_subdirectory(checkers)
add_subdirectory(client)
add_subdirectory(core)
add_subdirectory(fuzz)
add_subdirectory(persistence)
add_subdirectory(process)
add_subdirectory(service)
add_subdirectory(sim)

# scripts/test-install builds this as a project of its own. Here it only needs a compile command, for clang-tidy.
add_executable(consumer_echo EXCLUDE_FROM_ALL consumer/echo.cc)
target_link_libraries(consumer_echo PRIVATE epochcast::client)

add_library(tsan_shim MODULE EXCLUDE_FROM_ALL tsan_shim.cc)
target_include_directories(tsan_shim PRIVATE $<TARGET_PROPERTY:gRPC::grpc,INTERFACE_INCLUDE_DIRECTORIES>)
# Programs without the sanitizer's runtime inherit it too, and must be able to load it.
target_compile_options(tsan_shim PRIVATE -fno-sanitize=all)
target_link_options(tsan_shim PRIVATE -fno-sanitize=all)
set_target_properties(tsan_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
