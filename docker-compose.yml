# Two API replicas and two workers that share one Postgres and no disk. See docs/operations.md.
name: olserve

x-environment: &environment
  OLSERVE_DATABASE_URL: postgresql://olserve@postgres/olserve
  # Kept out of the URL, where some characters would need escaping.
  PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
  OLSERVE_SOURCES: '{"lake": "/lake"}'
  OLSERVE_DASK_SCHEDULER: ${OLSERVE_DASK_SCHEDULER:-}

# The folder in LAKE, or else an empty volume. See docs/linked.md.
x-lake: &lake
  - ${LAKE:-lake}:/lake:ro

x-olserve: &olserve
  build: .
  init: true
  read_only: true
  environment: *environment
  volumes: *lake
  restart: unless-stopped
  depends_on:
    migrate:
      condition: service_completed_successfully

x-api: &api
  <<: *olserve
  command: [serve, --host, 0.0.0.0, --no-jobs]
  environment:
    <<: *environment
    OLSERVE_ADMIN_KEYS: ${OLSERVE_ADMIN_KEYS:?Set OLSERVE_ADMIN_KEYS}
    OLSERVE_PREDICT_KEYS: ${OLSERVE_PREDICT_KEYS:-}
  stop_grace_period: 40s
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/ready')"]
    interval: 10s
    timeout: 5s
    start_period: 20s

# Whoever reaches the scheduler can run code on its workers, so no port of theirs is published.
x-dask: &dask
  profiles: [cluster]
  build: .
  init: true
  read_only: true
  restart: unless-stopped
  entrypoint: [dask]

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: olserve
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that initialises a new volume answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, olserve]
      interval: 2s
      retries: 30

  migrate:
    <<: *olserve
    command: [migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  api:
    <<: *api
    ports: ["127.0.0.1:8000:8000"]

  api-2:
    <<: *api
    ports: ["127.0.0.1:8001:8000"]

  worker:
    <<: *olserve
    command: [worker]
    stop_grace_period: 15s
    deploy:
      replicas: 2
    healthcheck:
      # A worker touches this file at each heartbeat.
      test: [CMD-SHELL, "find /cache/workers/0 -newermt '-30 seconds' | grep -q ."]
      interval: 10s
      start_period: 20s

  dask-scheduler:
    <<: *dask
    command: [scheduler, --no-dashboard, --preload, olserve.links.cluster]

  dask-worker:
    <<: *dask
    command: [worker, "tcp://dask-scheduler:8786", --no-dashboard, --preload, olserve.links.cluster]
    volumes: *lake
    depends_on: [dask-scheduler]
    deploy:
      replicas: 2

volumes:
  lake:
  postgres:
