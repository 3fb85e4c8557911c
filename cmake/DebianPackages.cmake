# `cpack` makes epochcast and libepochcast-dev.

# These go to absolute paths, so only the package has them, and `cmake --install` stays inside its prefix.
install(FILES packaging/systemd/epochcast.service DESTINATION /lib/systemd/system COMPONENT service EXCLUDE_FROM_ALL)
install(FILES packaging/systemd/epochcast.env DESTINATION /etc/epochcast COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The epochcast project")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_COMPONENTS_ALL node service client)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_COMPONENT_NODE_GROUP main)
set(CPACK_COMPONENT_SERVICE_GROUP main)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME epochcast)
set(CPACK_DEBIAN_MAIN_DESCRIPTION "The node, the command line and a systemd unit.")
set(CPACK_DEBIAN_MAIN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS "init-system-helpers, passwd")
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS openssl)
set(CPACK_DEBIAN_MAIN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm)
list(TRANSFORM CPACK_DEBIAN_MAIN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/packaging/debian/)

set(CPACK_DEBIAN_CLIENT_PACKAGE_NAME libepochcast-dev)
set(CPACK_DEBIAN_CLIENT_DESCRIPTION "The C++ client library, its CMake package and the .proto files.")
set(CPACK_DEBIAN_CLIENT_PACKAGE_SECTION libdevel)
# gRPC's own CMake package fails to load without its compiler plugins.
set(CPACK_DEBIAN_CLIENT_PACKAGE_DEPENDS "libabsl-dev, libgrpc++-dev, libprotobuf-dev, libssl-dev, protobuf-compiler-grpc")

include(CPack)
