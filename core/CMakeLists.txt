file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(epochcast_core STATIC ${sources})
target_include_directories(epochcast_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(
  epochcast_core
  PUBLIC epochcast_internal
         absl::btree
         absl::flat_hash_map
         absl::function_ref
         absl::inlined_vector
         absl::node_hash_map
         absl::status
         absl::statusor
         absl::strings
  PRIVATE absl::algorithm_container absl::cord absl::time PkgConfig::xxhash)
# GCC raises this for sound uses of std::optional.
target_compile_options(epochcast_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
