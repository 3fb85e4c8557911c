# Parses the library headers that most files include once, in place of once for each file.
# clang-tidy reads each file without them, and so still finds a missing #include.

set(common_headers
    algorithm array atomic chrono condition_variable deque filesystem functional future list map memory mutex optional
    random set span sstream string thread variant vector
    absl/container/btree_set.h absl/container/flat_hash_map.h absl/status/statusor.h absl/strings/str_cat.h
    absl/strings/str_format.h absl/time/time.h
    google/protobuf/extension_set.h google/protobuf/generated_message_reflection.h google/protobuf/message.h
    google/protobuf/wire_format.h)

function(epochcast_precompile name)
  set(headers ${common_headers} ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "<\\0>")
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE absl::statusor protobuf::libprotobuf)
  target_precompile_headers(${name} PRIVATE ${headers})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE -fPIC -pthread $<$<CXX_COMPILER_ID:GNU>:-fpch-deps>
                                         "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
  # The result differs each time that it is made. ccache hashes this file instead, and each header that went in.
  file(CONFIGURE OUTPUT CMakeFiles/${name}.dir/cmake_pch.hxx${CMAKE_PCH_EXTENSION}.sum CONTENT "${headers}")
endfunction()

function(epochcast_use_precompiled target)
  get_target_property(options ${target} COMPILE_OPTIONS)
  set(precompiled precompiled_optimised)
  if(-O0 IN_LIST options)
    set(precompiled precompiled_for_tests)
  endif()
  target_precompile_headers(${target} REUSE_FROM ${precompiled})
  # It fits only the options that it was made with, so programs too get -fPIC, where CMake would give them -fPIE.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE $<TARGET_PROPERTY:${precompiled},COMPILE_OPTIONS>)
  target_compile_definitions(${target} PRIVATE $<TARGET_PROPERTY:${precompiled},COMPILE_DEFINITIONS>)
  target_include_directories(${target} SYSTEM PRIVATE $<TARGET_PROPERTY:${precompiled},INCLUDE_DIRECTORIES>)
endfunction()

function(epochcast_use_precompiled_below directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "EXECUTABLE|STATIC_LIBRARY")
      epochcast_use_precompiled(${target})
    endif()
  endforeach()
  get_directory_property(subdirectories DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(subdirectory IN LISTS subdirectories)
    epochcast_use_precompiled_below(${subdirectory})
  endforeach()
endfunction()

epochcast_precompile(precompiled_optimised)
if(EPOCHCAST_BUILD_TESTS)
  epochcast_precompile(precompiled_for_tests gmock/gmock.h)
  target_compile_options(precompiled_for_tests PRIVATE -O0)
  target_link_libraries(precompiled_for_tests PRIVATE GTest::gmock)
endif()
epochcast_use_precompiled_below(${PROJECT_SOURCE_DIR})
