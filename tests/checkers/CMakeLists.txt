add_library(epochcast_checkers STATIC broadcast_checker.cc disaster_checker.cc epoch_checker.cc order_checker.cc)
target_include_directories(epochcast_checkers PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(
  epochcast_checkers
  PUBLIC absl::status
  PRIVATE absl::flat_hash_map absl::strings)

epochcast_test(checkers_test SOURCES checkers_test.cc disaster_checker_test.cc LIBRARIES epochcast_checkers)
