# The parts that need no cluster.
add_library(epochcast_cli_parts STATIC flags.cc)
target_include_directories(epochcast_cli_parts PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(epochcast_cli_parts PUBLIC absl::status absl::statusor absl::str_format absl::strings absl::time)

add_executable(epochcast command_line.cc main.cc)
target_compile_definitions(epochcast PRIVATE EPOCHCAST_VERSION="${PROJECT_VERSION}")
target_link_libraries(epochcast PRIVATE epochcast_cli_parts epochcast::client CLI11::CLI11)
# It runs once, so optimising CLI11 would only lengthen the build.
set_source_files_properties(command_line.cc PROPERTIES COMPILE_OPTIONS -O0)
