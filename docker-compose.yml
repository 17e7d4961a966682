# docker compose up --wait postgis    (or with no name, to start a worker too)
# export KMEANS_PG_DB=postgresql://postgres:kmeans@127.0.0.1:54329/kmeans
# kmeans-pg init
name: kmeans-pg

services:
  postgis:
    image: postgis/postgis:18-3.6
    platform: linux/amd64 # The image has no other build; Apple silicon emulates it.
    restart: unless-stopped
    environment:
      POSTGRES_DB: kmeans
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-kmeans}
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-54329}:5432
    volumes:
      - data:/var/lib/postgresql # From PostgreSQL 18 on, not its data/ folder.
    shm_size: 1gb
    command: postgres -c shared_buffers=256MB -c max_wal_size=2GB -c jit=off
    healthcheck:
      # Over TCP, because the server that sets a new volume up listens on a socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 60

  worker:
    build: .
    restart: unless-stopped
    depends_on:
      postgis:
        condition: service_healthy
    environment:
      KMEANS_PG_DB: postgresql://postgres@postgis/kmeans
      PGPASSWORD: ${POSTGRES_PASSWORD:-kmeans}
    entrypoint: [sh, -c, kmeans-pg init && exec kmeans-pg worker]

volumes:
  data:
