# Preloaded into nodes. It must not need a sanitizer's runtime, which is loaded after it.
add_library(disk_shim MODULE harness/disk_shim.cc)
target_include_directories(disk_shim PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(disk_shim PRIVATE -fno-sanitize=all)
target_link_options(disk_shim PRIVATE -fno-sanitize=all)
target_link_libraries(disk_shim PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(disk_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
