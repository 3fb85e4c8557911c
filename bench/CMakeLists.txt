# Only bench/run builds the load generator, so nothing else needs libnats.
epochcast_proto_library(epochcast_etcd_api load/etcd.proto)
epochcast_proto_library(epochcast_etcd_api_grpc GRPC load/etcd.proto)
target_link_libraries(epochcast_etcd_api_grpc PUBLIC epochcast_etcd_api)
set_target_properties(epochcast_etcd_api epochcast_etcd_api_grpc PROPERTIES EXCLUDE_FROM_ALL ON)
# clang-tidy needs these after a default build.
add_custom_target(epochcast_etcd_headers ALL DEPENDS load/etcd.pb.h load/etcd.grpc.pb.h)

add_executable(epochcast_load EXCLUDE_FROM_ALL load/elections.cc load/jetstream.cc load/library.cc load/main.cc
                                               load/seek.cc load/traffic.cc load/unary.cc)
target_link_libraries(epochcast_load PRIVATE epochcast::client epochcast_api_grpc epochcast_etcd_api_grpc
                                             absl::flags_parse absl::str_format nats)
target_include_directories(epochcast_load PRIVATE ${PROJECT_SOURCE_DIR})
