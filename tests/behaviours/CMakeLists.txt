# tests/python/test_behaviours.py drives this.
add_executable(behaviour_runner runner.cc)
target_compile_options(behaviour_runner PRIVATE -O0)
target_link_libraries(behaviour_runner PRIVATE epochcast::client absl::strings)
