# Two replicas and an example worker on a one-member replica set. Untested with a Docker engine.
# It is for trying Weir out: nothing here uses TLS, and MongoDB, which is not published, has no password.
#
#   docker compose -f docker/compose.stack.yaml up --build --detach
#   docker compose -f docker/compose.stack.yaml run --rm weir-1 token create me --namespaces '*' --roles admin
name: weir-stack

x-weir: &weir
  build:
    context: ..
    dockerfile: docker/Dockerfile
  read_only: true
  cap_drop: [ALL]
  environment:
    WEIR_MONGODB_URI: mongodb://mongodb:27017/?directConnection=true
  depends_on:
    mongodb:
      condition: service_healthy

x-replica: &replica
  <<: *weir
  restart: unless-stopped
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:7480/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
    interval: 5s
    start_period: 30s

services:
  mongodb:
    extends:
      file: compose.yaml
      service: mongodb
    ports: !reset []

  weir-1:
    <<: *replica
    ports: [127.0.0.1:7400:7400, 127.0.0.1:7480:7480]

  weir-2:
    <<: *replica
    ports: [127.0.0.1:7401:7400, 127.0.0.1:7481:7480]

  # Makes the worker's token on the first start, and exits.
  worker-token:
    <<: *weir
    entrypoint: [sh, -c]
    command:
      - >-
        test -s /var/lib/weir/token ||
        node service/dist/cli/main.js token create example-worker --namespaces default --roles work
        > /var/lib/weir/token
    volumes: [worker-token:/var/lib/weir]

  worker:
    <<: *weir
    restart: unless-stopped
    entrypoint: [node, docker/example-worker.js, /var/lib/weir/token]
    environment:
      WEIR_ADDRESS: weir-1:7400,weir-2:7400
    volumes: [worker-token:/var/lib/weir:ro]
    depends_on:
      worker-token:
        condition: service_completed_successfully
      weir-1:
        condition: service_healthy
      weir-2:
        condition: service_healthy

volumes:
  mongodb:
  worker-token:
