# Neo4j and the service. Put the three secrets in .env first: see docs/neo4j.md.
name: whyldr

services:
  neo4j:
    image: neo4j:2026.11.0
    restart: unless-stopped
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?Set it in .env, to 8 or more letters and digits}
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_client_allow__telemetry: "false"
      NEO4J_dbms_fleet__manager_enabled: "false"
      NEO4J_server_fleet__discovery_enabled: "false"
      NEO4J_server_http_x__forward_enabled: "false"
      NEO4J_server_memory_pagecache_size: ${NEO4J_PAGE_CACHE:-2G} # a ceiling; the image's default is 512M
      NEO4J_db_lock_acquisition_timeout: 10s
      # Transaction logs hold deleted data, so keep as little of them as recovery needs.
      NEO4J_db_tx__log_rotation_retention__policy: keep_none
      NEO4J_db_tx__log_rotation_size: 256k
      NEO4J_db_tx__log_preallocate: "false"
      NEO4J_db_checkpoint_interval_time: 1m
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    volumes:
      - neo4j:/data
    stop_grace_period: 2m # a clean stop spares the next start a recovery
    healthcheck:
      test: [CMD, wget, --no-proxy, --no-verbose, --tries=1, --spider, localhost:7474]
      interval: 5s
      timeout: 5s
      start_period: 2m

  whyldr:
    build: .
    restart: unless-stopped
    init: true
    depends_on:
      neo4j:
        condition: service_healthy
    environment:
      NEO4J_URI: bolt://neo4j:7687
      NEO4J_PASSWORD: ${NEO4J_PASSWORD:?Set it in .env, to 8 or more letters and digits}
      WHYLDR_ADMIN_KEY: ${WHYLDR_ADMIN_KEY:?Set it in .env}
      WHYLDR_API_KEY: ${WHYLDR_API_KEY:?Set it in .env}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - whyldr:/var/lib/whyldr
    stop_grace_period: 30s # the service gives open requests 20 s
    # The command, the health check on /healthz and the non-root user come from the Dockerfile.

volumes:
  neo4j:
  whyldr:
