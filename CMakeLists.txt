cmake_minimum_required(VERSION 3.24)
project(
  epochcast
  VERSION 0.2.0
  DESCRIPTION "Leader epochs and durable broadcast over gRPC"
  LANGUAGES C CXX)

# A project that pulls this one in gets the client alone, and so needs no RocksDB.
option(EPOCHCAST_BUILD_NODE "Build the node and the CLI" ${PROJECT_IS_TOP_LEVEL})
option(EPOCHCAST_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(EPOCHCAST_INSTALL "Add the install rules and packages" ${PROJECT_IS_TOP_LEVEL})
option(EPOCHCAST_PRECOMPILE "Precompile the libraries' headers" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-semantic-interposition)

include(cmake/Dependencies.cmake)

add_subdirectory(proto)
add_subdirectory(client)

if(EPOCHCAST_BUILD_NODE)
  add_subdirectory(core)
  add_subdirectory(persistence)
  add_subdirectory(service)
  add_subdirectory(cli)
endif()

if(EPOCHCAST_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()

if(EPOCHCAST_PRECOMPILE)
  include(cmake/PrecompiledHeaders.cmake)
endif()

if(EPOCHCAST_INSTALL)
  include(cmake/Install.cmake)
endif()
