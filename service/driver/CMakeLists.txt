add_library(epochcast_driver STATIC translate.cc translate_epochs.cc)
target_include_directories(epochcast_driver PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(epochcast_driver PUBLIC epochcast_api epochcast_core epochcast_internal absl::statusor PRIVATE OpenSSL::Crypto)
