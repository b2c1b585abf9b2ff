# Three nodes with every role, PostgreSQL, an S3 store and Jaeger, published on loopback only.
#
#   deploy/new-secrets && docker compose --file deploy/compose.yaml up --build --wait
name: tollgate

x-s3-credentials: &s3-credentials
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?run deploy/new-secrets}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?run deploy/new-secrets}

x-settings: &settings
  <<: *s3-credentials
  TOLLGATE_ADMIN_TOKEN: ${TOLLGATE_ADMIN_TOKEN:?run deploy/new-secrets}
  TOLLGATE_SECRET_KEY: ${TOLLGATE_SECRET_KEY:?run deploy/new-secrets}
  MCP_API_KEY: ${MCP_API_KEY:?run deploy/new-secrets}
  TOLLGATE_DATABASE_URL: postgres://tollgate:${POSTGRES_PASSWORD:?run deploy/new-secrets}@postgres/tollgate
  TOLLGATE_OBJECT_STORE: s3://workspaces
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ALLOW_HTTP: "true"
  AWS_REGION: us-east-1
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}
    s3: {condition: service_healthy}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  # The entrypoint uses SETPCAP only to drop it.
  cap_add: [CHOWN, DAC_OVERRIDE, MKNOD, SETGID, SETUID, SYS_ADMIN, SETPCAP]
  # Docker's profiles forbid pivot_root and mount, and a masked /proc cannot be mounted afresh.
  security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined, label=disable]
  # Each workspace is an image on a loop device.
  devices: [/dev/loop-control]
  device_cgroup_rules: ["b 7:* rwm"]
  stop_grace_period: 2m
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8081/ready"]
    interval: 5s
    start_period: 1m

services:
  node-1:
    <<: *node
    environment:
      <<: *settings
      TOLLGATE_NODE_ID: node-1
      TOLLGATE_PUBLIC_URL: http://127.0.0.1:8081
    ports: ["127.0.0.1:8081:8081", "127.0.0.1:8082:8082"]
    volumes: ["node-1:/var/lib/tollgate"]

  node-2:
    <<: *node
    environment:
      <<: *settings
      TOLLGATE_NODE_ID: node-2
      TOLLGATE_PUBLIC_URL: http://127.0.0.1:8091
    ports: ["127.0.0.1:8091:8081", "127.0.0.1:8092:8082"]
    volumes: ["node-2:/var/lib/tollgate"]

  node-3:
    <<: *node
    environment:
      <<: *settings
      TOLLGATE_NODE_ID: node-3
      TOLLGATE_PUBLIC_URL: http://127.0.0.1:8101
    ports: ["127.0.0.1:8101:8081", "127.0.0.1:8102:8082"]
    volumes: ["node-3:/var/lib/tollgate"]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: tollgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/new-secrets}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the temporary server of a first start does not answer.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tollgate]
      interval: 2s
      start_period: 1m

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # The master, volume and filer check no credentials, so they stay on the container's loopback.
    command: [server, -s3, -ip=127.0.0.1, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0,
              -master.telemetry=false, -master.volumePreallocate=false]
    environment: *s3-credentials
    volumes: ["s3:/data"]
    healthcheck:
      test:
        - CMD-SHELL
        - >-
          echo s3.bucket.list | weed shell | grep -q workspaces
          || { echo s3.bucket.create -name workspaces | weed shell; false; }
      interval: 5s
      start_period: 1m

  jaeger:
    image: jaegertracing/jaeger:2.10.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]

volumes:
  node-1:
  node-2:
  node-3:
  postgres:
  s3:
