# Put FEED_SECRET, DASHBOARD_LOGIN and STORE_PASSWORD (letters and digits) in deploy/.env, then:
#   docker compose -f deploy/compose.yaml up --build --detach --scale gateway=3 --scale worker=3
name: readnext

x-part: &part
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  stop_grace_period: 60s
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  configs: [{source: settings, target: /etc/readnext.toml}]
  environment:
    READNEXT_ADDRESS: 0.0.0.0
    READNEXT_FEED_SECRET: ${FEED_SECRET:?at least 16 letters and digits}
    READNEXT_DASHBOARD_LOGIN: ${DASHBOARD_LOGIN:?name and password with a colon between}
    READNEXT_REDIS_URL: redis://:${STORE_PASSWORD:?letters and digits}@redis:6379
    READNEXT_MONGODB_URL: mongodb://readnext:${STORE_PASSWORD}@mongodb:27017/readnext?authSource=admin
  depends_on:
    redis: {condition: service_healthy}
    mongodb: {condition: service_healthy}

services:
  nginx:
    <<: *part
    command: [nginx, --config=/etc/readnext.toml]
    ports: ["${PUBLISH:-127.0.0.1:8070}:8070"]

  gateway:
    <<: *part
    command: [gateway, --config=/etc/readnext.toml, "--listen=0.0.0.0:8071"]
    volumes: ["spool:/data"]  # shared, so that any gateway drains a dead one's spool
    deploy: {replicas: 2}

  worker:
    <<: *part
    command: [worker, --config=/etc/readnext.toml, archive, models, statistics]
    deploy: {replicas: 2}

  catalogue:  # apart from the models, so that none can delay a withdrawal
    <<: *part
    command: [worker, --config=/etc/readnext.toml, catalogue]

  dashboard:
    <<: *part
    command: [dashboard, --config=/etc/readnext.toml, "--listen=0.0.0.0:8071"]

  redis:
    image: redis:8
    restart: unless-stopped
    command:
      - redis-server
      - --requirepass
      - ${STORE_PASSWORD}
      - --save
      - ""
      - --appendonly
      - "yes"
      - --appendfsync
      - "no"
      - --auto-aof-rewrite-min-size
      - 512mb
      - --rdbcompression
      - "no"
      - --stream-node-max-entries
      - "1"
      - --maxmemory
      - 3gb
      - --maxmemory-policy
      - volatile-lru
    environment:
      REDISCLI_AUTH: ${STORE_PASSWORD}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 60

  mongodb:
    image: mongo:8.0
    restart: unless-stopped
    command: [mongod, --wiredTigerCacheSizeGB, "1", --quiet]
    environment:
      # The image sets 0, for per-CPU caches with which MongoDB 8 does not start on Linux 6.19 to 7.0.13.
      GLIBC_TUNABLES: glibc.pthread.rseq=1
      MONGO_INITDB_ROOT_USERNAME: readnext
      MONGO_INITDB_ROOT_PASSWORD: ${STORE_PASSWORD}
    volumes: ["mongodb:/data/db"]
    healthcheck:
      test: [CMD, mongosh, --quiet, --host, mongodb, --eval, "db.runCommand('ping')"]
      interval: 10s
      retries: 30

configs:
  settings: {file: ./readnext.toml}

volumes:
  spool:
  redis:
  mongodb:
