version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  ignore_only:
    # Both directions of a peer link carry the same frames, and the handshake versions them.
    PACKAGE_VERSION_SUFFIX: [proto/epochcast/internal]
    RPC_REQUEST_RESPONSE_UNIQUE: [proto/epochcast/internal]
    RPC_REQUEST_STANDARD_NAME: [proto/epochcast/internal]
    RPC_RESPONSE_STANDARD_NAME: [proto/epochcast/internal]
