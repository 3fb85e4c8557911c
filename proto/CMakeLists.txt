# Builds `target` from .proto files: their messages, or with GRPC their stubs.
function(epochcast_proto_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GRPC" "" "")
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  if(arg_GRPC)
    set(suffix grpc.pb)
    set(flags --grpc_out=${out} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  else()
    set(suffix pb)
    set(flags --cpp_out=${out})
  endif()

  add_library(${target} STATIC)
  foreach(proto IN LISTS arg_UNPARSED_ARGUMENTS)
    string(REGEX REPLACE "proto$" ${suffix} stem ${out}/${proto})
    add_custom_command(
      OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} ${flags} ${CMAKE_CURRENT_SOURCE_DIR}/${proto}
      DEPENDS ${proto})
    target_sources(${target} PRIVATE ${stem}.cc)
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${out}>)
  target_compile_options(${target} PRIVATE -w)
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf $<$<BOOL:${arg_GRPC}>:gRPC::grpc++>)
endfunction()

set(api epochcast/v1/admin.proto epochcast/v1/broadcast.proto epochcast/v1/epoch.proto epochcast/v1/members.proto)
epochcast_proto_library(epochcast_api ${api})
epochcast_proto_library(epochcast_api_grpc GRPC ${api})
target_link_libraries(epochcast_api_grpc PUBLIC epochcast_api)

if(EPOCHCAST_BUILD_NODE)
  epochcast_proto_library(epochcast_internal epochcast/internal/records.proto epochcast/internal/peer.proto
                          epochcast/internal/control.proto epochcast/internal/order.proto epochcast/internal/replicate.proto
                          epochcast/internal/peer_service.proto)
  epochcast_proto_library(epochcast_internal_grpc GRPC epochcast/internal/peer_service.proto)
  target_link_libraries(epochcast_internal_grpc PUBLIC epochcast_internal)
endif()
