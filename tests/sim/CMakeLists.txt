add_library(
  epochcast_sim STATIC
  clients/candidate.cc
  clients/cursor_user.cc
  clients/fence_user.cc
  clients/leaders.cc
  clients/publisher.cc
  clients/reader.cc
  clients/reshaper.cc
  clients/stock_candidate.cc
  clients/watcher.cc
  disasters/drill.cc
  disasters/operator.cc
  disasters/users.cc
  lone_fault.cc
  nemesis.cc
  simulation.cc
  workload.cc
  world/backup.cc
  world/cluster.cc
  world/disk.cc
  world/network.cc
  world/node.cc
  world/world.cc)
target_link_libraries(epochcast_sim PUBLIC epochcast_checkers epochcast_client_logic epochcast_driver)
# GCC 12 takes the other alternatives of a moved std::variant for uninitialised.
target_compile_options(epochcast_sim PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

add_executable(simulate main.cc)
target_link_libraries(simulate PRIVATE epochcast_sim CLI11::CLI11)
add_test(NAME simulate COMMAND simulate --count 5000 --coverage)
set_tests_properties(simulate PROPERTIES TIMEOUT 1200)

epochcast_test(
  scenarios_test
  SOURCES scenarios/broadcast_test.cc scenarios/disk_test.cc scenarios/election_test.cc scenarios/eventual_test.cc
          scenarios/members_test.cc scenarios/move_test.cc scenarios/recovery_test.cc scenarios/restore_test.cc scenarios/sim_cluster.cc scenarios/forgetting_test.cc scenarios/order_test.cc
          scenarios/table_test.cc
  LIBRARIES epochcast_sim)

add_test(NAME mutants_apply COMMAND ${PROJECT_SOURCE_DIR}/scripts/mutate --check)
