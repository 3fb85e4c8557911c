# Defines epochcast::client.
include(CMakeFindDependencyMacro)

find_dependency(Threads)
# Debian ships no package file for Protocol Buffers, and current releases work only through theirs.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_dependency(Protobuf MODULE)
endif()
find_dependency(absl CONFIG)
find_dependency(gRPC CONFIG)
find_dependency(OpenSSL)

include(${CMAKE_CURRENT_LIST_DIR}/epochcast-targets.cmake)
