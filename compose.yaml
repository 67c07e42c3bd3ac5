# UNTESTED: this file has not been run with a container engine. See docs/deployment.md.
# Put the settings in compose.env, run `docker compose --env-file compose.env up`, and put a proxy with HTTPS in front.

x-memadmin: &memadmin
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    database: { condition: service_healthy }
  volumes: [data:/data]
  env_file: compose.env
  environment:
    DATABASE_URL: postgres://memadmin:${POSTGRES_PASSWORD:?}@database/memadmin
    MEMADMIN_BASE_URL: ${MEMADMIN_BASE_URL:-http://127.0.0.1:8000}
    MEMADMIN_SESSION_SECRET: ${MEMADMIN_SESSION_SECRET:?}
    MEMADMIN_HASH_SECRET: ${MEMADMIN_HASH_SECRET:?}
    MEMADMIN_ENCRYPTION_SECRET: ${MEMADMIN_ENCRYPTION_SECRET:?}
    MEMADMIN_SIGNING_SECRET: ${MEMADMIN_SIGNING_SECRET:?}

services:
  web:
    <<: *memadmin
    command: [serve, --host, 0.0.0.0, --only, web, --workers, "2"]
    ports: ["127.0.0.1:8000:8000"]

  jobs:
    <<: *memadmin
    command: [serve, --only, jobs]
    healthcheck: { disable: true }

  database:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    command: [postgres, -c, max_connections=200] # Its default of 100 is too few for two web processes.
    shm_size: 1gb
    volumes: [database:/var/lib/postgresql]
    environment:
      POSTGRES_USER: memadmin
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, memadmin]
      interval: 5s

volumes:
  data:
  database:
