# MongoDB as a one-member replica set on loopback, without authentication. Untested with a Docker engine.
#
#   docker compose -f docker/compose.yaml up --wait
#   WEIR_MONGODB_URI='mongodb://127.0.0.1:27017/?directConnection=true' npm start
name: weir

services:
  mongodb:
    image: mongo:7.0
    command: [--replSet, weir]
    # Docker 29 allows a container 1,024 open files. mongod needs one for each connection and index, and panics without.
    ulimits:
      nofile: 64000
    ports:
      - 127.0.0.1:27017:27017
    volumes:
      - mongodb:/data/db
    healthcheck:
      # Initiates the set on the first start. The member is named localhost because a container's own name changes.
      test:
        - CMD
        - mongosh
        - --quiet
        - --eval
        - |
          try { rs.status() } catch { rs.initiate({ _id: "weir", members: [{ _id: 0, host: "localhost:27017" }] }) }
          quit(db.hello().isWritablePrimary ? 0 : 1)
      interval: 5s
      start_period: 60s

volumes:
  mongodb:
