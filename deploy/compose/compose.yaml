# Two gateways on one Redis, watched by Prometheus. Every port is published on loopback only.
#   UPSTREAM_URL=http://host.docker.internal:3000 ADMIN_TOKEN=$(openssl rand -hex 24) docker compose up --build
name: oncegate

x-gateway: &gateway
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  environment:
    UPSTREAM_URL: ${UPSTREAM_URL:?the URL of your backend}
    ADMIN_TOKEN: ${ADMIN_TOKEN:?a long random token for the admin API}
  volumes:
    - ./oncegate.yaml:/etc/oncegate/oncegate.yaml:ro
    # The state directory, which the gateways share.
    - state:/home/nonroot
  extra_hosts:
    - host.docker.internal:host-gateway
  # Also makes Compose stop Redis only after the gateways have stored their last outcomes.
  depends_on:
    redis:
      condition: service_healthy
  # More than the longest stop that oncegate.yaml allows.
  stop_grace_period: 400s
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  gateway-a:
    <<: *gateway
    ports: ["127.0.0.1:8081:8080", "127.0.0.1:9091:9090"]

  gateway-b:
    <<: *gateway
    ports: ["127.0.0.1:8082:8080", "127.0.0.1:9092:9090"]

  redis:
    image: redis:7.2-alpine
    # A claim is on disk before it is acknowledged, and a full Redis refuses new keys instead of forgetting old ones.
    command: redis-server --appendonly yes --appendfsync always --maxmemory 1gb --maxmemory-policy noeviction
    volumes:
      - redis:/data
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      start_period: 60s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

volumes:
  state:
  redis:
  prometheus:
