# Mutual TLS on both ports. Run ./make-certs, and then:
#   docker compose --file compose.yaml --file compose.tls.yaml up

x-node: &node
  # make-certs writes this. Without it compose stops here, rather than create the directories below as root.
  env_file: ${EPOCHCAST_CERTS:-./certs}/made-by-make-certs.env
  environment:
    EPOCHCAST_INSECURE: "false"

services:
  n1:
    <<: *node
    volumes: ["${EPOCHCAST_CERTS:-./certs}/n1:/certs:ro"]
  n2:
    <<: *node
    volumes: ["${EPOCHCAST_CERTS:-./certs}/n2:/certs:ro"]
  n3:
    <<: *node
    volumes: ["${EPOCHCAST_CERTS:-./certs}/n3:/certs:ro"]
  n4:
    <<: *node
    volumes: ["${EPOCHCAST_CERTS:-./certs}/n4:/certs:ro"]
  n5:
    <<: *node
    volumes: ["${EPOCHCAST_CERTS:-./certs}/n5:/certs:ro"]
  admin:
    <<: *node
    volumes: ["${EPOCHCAST_CERTS:-./certs}/admin:/certs:ro"]
