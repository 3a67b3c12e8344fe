# The whole service on one machine. Put these in deploy/.env, then `docker compose up --build`:
#   SCANS=/archive/scans   (readable by user 10001)
#   PREFECT_LOGIN=user:password
#   POSTGRES_PASSWORD=…    S3_ACCESS_KEY=…    S3_SECRET_KEY=…
# Only the two UIs and S3 are published, on loopback. The Dask ports stay inside the network.
name: tqdist

x-tqdist: &tqdist
  image: tqdist
  pull_policy: never
  init: true
  restart: unless-stopped

x-s3-keys: &s3-keys
  AWS_ENDPOINT_URL: http://s3:9000
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?}

x-scans: &scans
  type: bind
  source: ${SCANS:?}
  target: /scans
  read_only: true

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 20

  s3:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    restart: unless-stopped
    entrypoint: [sh, -c, mkdir -p /data/results && exec minio server /data]
    environment:
      MINIO_ROOT_USER: ${S3_ACCESS_KEY:?}
      MINIO_ROOT_PASSWORD: ${S3_SECRET_KEY:?}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: [s3:/data]

  prefect:
    <<: *tqdist
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: ${POSTGRES_PASSWORD:?}
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_LOGIN:?}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
    ports: ["127.0.0.1:4200:4200"]
    volumes: [prefect:/home/tqdist]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:4200/api/health")
      interval: 10s
      retries: 30

  scheduler:
    <<: *tqdist
    command: [dask, scheduler]
    ports: ["127.0.0.1:8787:8787"]

  worker:
    <<: *tqdist
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 4GB]
    environment: *s3-keys
    volumes: [*scans]
    deploy:
      replicas: ${WORKERS:-4}
    depends_on: [scheduler]

  schedule:
    <<: *tqdist
    command: [tqdist, serve, /etc/tqdist/service.yaml, --state, /tmp/state]
    stop_grace_period: 1m
    environment:
      <<: *s3-keys
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_LOGIN:?}
    volumes: [*scans, ./service.yaml:/etc/tqdist/service.yaml:ro]
    depends_on:
      prefect: {condition: service_healthy}
      s3: {condition: service_started}
      worker: {condition: service_started}

volumes:
  postgres:
  prefect:
  s3:
