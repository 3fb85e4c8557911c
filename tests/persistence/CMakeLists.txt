epochcast_test(
  persistence_test
  SOURCES backup_test.cc damage_test.cc store_test.cc
  LIBRARIES epochcast_persistence)
target_compile_definitions(persistence_test PRIVATE FORMAT_V1="${CMAKE_CURRENT_SOURCE_DIR}/format_v1")
