epochcast_test(
  core_test
  SOURCES broadcast_test.cc epoch_test.cc membership_test.cc migration_test.cc turn_test.cc
  LIBRARIES epochcast_core)
