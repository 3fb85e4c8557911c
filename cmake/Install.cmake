# Two components: `node` is the binary, and `client` is what another program builds against.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/epochcast)

# The library is static, so its private parts are installed with it.
set_target_properties(epochcast_client PROPERTIES EXPORT_NAME client)
install(
  TARGETS epochcast_api epochcast_client epochcast_client_headers epochcast_client_logic epochcast_tls_files
  EXPORT epochcast
  COMPONENT client
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY client/include/epochcast TYPE INCLUDE COMPONENT client)
install(DIRECTORY proto/epochcast/v1 DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/epochcast COMPONENT client)

install(EXPORT epochcast NAMESPACE epochcast:: FILE epochcast-targets.cmake DESTINATION ${package_dir} COMPONENT client)
write_basic_package_version_file(epochcast-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/epochcast-config.cmake ${PROJECT_BINARY_DIR}/epochcast-config-version.cmake
        DESTINATION ${package_dir} COMPONENT client)

if(EPOCHCAST_BUILD_NODE)
  # Libraries from outside the system's directories, such as a conda environment's, must still be found.
  set_target_properties(epochcast PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS epochcast COMPONENT node)
  install(PROGRAMS scripts/make-certs DESTINATION ${CMAKE_INSTALL_DATADIR}/epochcast COMPONENT node)
  install(FILES packaging/grafana/dashboard.json packaging/prometheus/alerts.yml
          DESTINATION ${CMAKE_INSTALL_DATADIR}/epochcast COMPONENT node)
  include(cmake/DebianPackages.cmake)
endif()
