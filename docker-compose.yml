# H2N on one machine. docs/operations.md shows how to make the .env file that holds the four secrets.
name: h2n

x-h2n: &h2n
  image: h2n:0.3.0
  environment:
    H2N_DATABASE_URL: postgresql://h2n:${POSTGRES_PASSWORD:?set it in .env, see docs/operations.md}@postgres/h2n
    H2N_REDIS_URL: redis://redis:6379/0
    H2N_API_KEY: ${H2N_API_KEY:?set it in .env, see docs/operations.md}
    H2N_ADMIN_KEY: ${H2N_ADMIN_KEY:?set it in .env, see docs/operations.md}
    H2N_IMAGE_ORIGINS: ${H2N_IMAGE_ORIGINS:-}
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 40s
  restart: unless-stopped

services:
  api:
    <<: *h2n
    build:
      context: .
      dockerfile: docker/Dockerfile
    command: [serve, --no-trainer, --workers, "${API_WORKERS:-1}", --host, 0.0.0.0, --port, "8000"]
    ports: ["${API_ADDRESS:-127.0.0.1:8000}:8000"]

  trainer:
    <<: *h2n
    pull_policy: never  # it runs the image that `api` builds
    command: [trainer, --host, 0.0.0.0, --port, "8000"]

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: h2n
      POSTGRES_DB: h2n
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, see docs/operations.md}
    # The connections are enough for eight workers, and for a trainer, its builder of neighbours and a standby.
    command: [postgres, -c, shared_buffers=512MB, -c, max_wal_size=4GB, -c, max_connections=200]
    shm_size: 256mb
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's first start runs a temporary server on the socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, h2n]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    # Only a cache: nothing is saved, and any key may be evicted.
    command: [redis-server, --save, "", --appendonly, "no", --maxmemory, 512mb, --maxmemory-policy, allkeys-lru]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./docker/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env, see docs/operations.md}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/h2n.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./docker/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./docker/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  postgres:
  prometheus:
  grafana:
