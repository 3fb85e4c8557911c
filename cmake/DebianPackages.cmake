# `cpack` makes libepochcast-dev. scripts/make-debs makes the node's package, from the shipped build.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The epochcast project")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_COMPONENTS_ALL client)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

set(CPACK_DEBIAN_CLIENT_PACKAGE_NAME libepochcast-dev)
set(CPACK_DEBIAN_CLIENT_DESCRIPTION "The C++ client library, its CMake package and the .proto files.")
set(CPACK_DEBIAN_CLIENT_PACKAGE_SECTION libdevel)
# gRPC's own CMake package fails to load without its compiler plugins.
set(CPACK_DEBIAN_CLIENT_PACKAGE_DEPENDS "libabsl-dev, libgrpc++-dev, libprotobuf-dev, libssl-dev, protobuf-compiler-grpc")

include(CPack)
