# Everything that builds and tests epochcast, from conda-forge. docs/install.md has the commands.
# After a change, run scripts/renew-lock.
name: epochcast
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - ccache
  - cli11
  - cmake >=3.24
  - cxx-compiler
  - isa-l
  - libabseil
  - libgrpc
  - libprotobuf
  - ninja
  - openssl
  - pkg-config
  - prometheus-cpp
  - rocksdb
  - spdlog
  - xxhash
  # For the tests.
  - gmock
  - gtest
