# Mutual TLS on both ports. Run ./make-certs, and then:
#   docker compose --file compose.yaml --file compose.tls.yaml up

x-settings: &settings
  EPOCHCAST_INSECURE: "false"
  EPOCHCAST_TLS_CA: /certs/ca.crt
  EPOCHCAST_TLS_CERT: /certs/node.crt
  EPOCHCAST_TLS_KEY: /certs/node.key
  EPOCHCAST_ADMIN: admin

x-certs: &certs
  type: bind
  target: /certs
  read_only: true

services:
  n1:
    environment: *settings
    volumes:
      - <<: *certs
        source: ${EPOCHCAST_CERTS:-./certs}/n1
  n2:
    environment: *settings
    volumes:
      - <<: *certs
        source: ${EPOCHCAST_CERTS:-./certs}/n2
  n3:
    environment: *settings
    volumes:
      - <<: *certs
        source: ${EPOCHCAST_CERTS:-./certs}/n3
