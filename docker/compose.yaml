# Three nodes, for clients on this machine at 127.0.0.1:7401 to 7403. Add compose.tls.yaml before others connect.
# docs/install.md says how to add n4 and n5.

x-settings: &settings
  EPOCHCAST_MEMBERS: ${EPOCHCAST_MEMBERS:-n1=n1:7501,n2=n2:7501,n3=n3:7501}
  # A container's loopback is its own, so the nodes must listen beyond it. What keeps them private instead is a network
  # that they alone are on, with client ports published on the host's loopback and peer ports not at all.
  EPOCHCAST_INSECURE: "true"

x-node: &node
  image: ${EPOCHCAST_IMAGE:-epochcast}
  pull_policy: never
  restart: unless-stopped
  healthcheck:
    test: [CMD, epochcast, status, --timeout, 2s]
    interval: 2s
    timeout: 5s
    start_period: 30s
  # No outside resolver, which could answer for a stopped member's name with some other host.
  dns: 127.0.0.1
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  logging:
    driver: local

services:
  n1:
    <<: *node
    # For every service.
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        BASE_IMAGE: ${EPOCHCAST_BASE_IMAGE:-debian:bookworm-slim}
        BUILD_IMAGE: ${EPOCHCAST_BUILD_IMAGE:-mambaorg/micromamba:2}
    environment:
      <<: *settings
      EPOCHCAST_NAME: n1
    ports: ["127.0.0.1:${EPOCHCAST_N1_PORT:-7401}:7401"]
    volumes: ["n1:/var/lib/epochcast"]
  n2:
    <<: *node
    environment:
      <<: *settings
      EPOCHCAST_NAME: n2
    ports: ["127.0.0.1:${EPOCHCAST_N2_PORT:-7402}:7401"]
    volumes: ["n2:/var/lib/epochcast"]
  n3:
    <<: *node
    environment:
      <<: *settings
      EPOCHCAST_NAME: n3
    ports: ["127.0.0.1:${EPOCHCAST_N3_PORT:-7403}:7401"]
    volumes: ["n3:/var/lib/epochcast"]
  n4:
    <<: *node
    profiles: [five]
    environment:
      <<: *settings
      EPOCHCAST_NAME: n4
    ports: ["127.0.0.1:${EPOCHCAST_N4_PORT:-7404}:7401"]
    volumes: ["n4:/var/lib/epochcast"]
  n5:
    <<: *node
    profiles: [five]
    environment:
      <<: *settings
      EPOCHCAST_NAME: n5
    ports: ["127.0.0.1:${EPOCHCAST_N5_PORT:-7405}:7401"]
    volumes: ["n5:/var/lib/epochcast"]
  # The CLI, as in `docker compose run --rm admin members`.
  admin:
    <<: *node
    profiles: [admin]
    restart: "no"
    healthcheck:
      disable: true
    environment:
      EPOCHCAST_ENDPOINTS: n1,n2,n3,n4,n5
    command: [status]

volumes:
  n1:
  n2:
  n3:
  n4:
  n5:
