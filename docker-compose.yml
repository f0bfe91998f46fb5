# A secured fleet on one host: `docker compose up --wait`. See docs/deploying.md.
# docker-compose.postgres.yml adds coordinators, on PostgreSQL and S3.
name: binfleet

x-confined: &confined
  image: binfleet:cpu
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-healthcheck: &healthcheck
  interval: 5s
  timeout: 5s
  start_period: 30m # The coordinator first reads its log, and a GPU's driver compiles the kernels.

x-worker: &worker
  <<: *confined
  restart: unless-stopped
  stop_grace_period: 30s # It hands over its shards for up to 20 s. A kill loses nothing.
  depends_on:
    coordinator: {condition: service_healthy}
  # Each container has a name of its own, by which the coordinator calls it.
  command: [sh, -c, 'exec binfleetd worker --advertise "$$HOSTNAME:7460"']
  volumes: ["worker-keys:/keys/worker:ro"]
  healthcheck:
    <<: *healthcheck
    test: [CMD, binfleet, health, worker, --tls-ca, /keys/worker/ca.crt]

x-worker-environment: &worker-environment
  BINFLEET_COORDINATOR: coordinator:7460
  BINFLEET_LISTEN: 0.0.0.0:7460
  BINFLEET_CREDENTIALS: /keys

services:
  # Makes the credentials at the first start. It alone sees all of them.
  keys:
    <<: *confined
    build: {context: ., dockerfile: deploy/Dockerfile}
    network_mode: none
    command:
      - sh
      - -ec
      # ca.crt comes last, so that an interrupted start is made again.
      - |
        test ! -e /keys/ca.crt || exit 0
        binfleet secure /tmp/new --host localhost --host 127.0.0.1 --host coordinator
        cp -R /tmp/new/coordinator /tmp/new/worker /tmp/new/*.token /keys
        cp /tmp/new/ca.crt /keys
    tmpfs: [/tmp]
    volumes:
      - client-keys:/keys
      - coordinator-keys:/keys/coordinator
      - worker-keys:/keys/worker

  coordinator:
    <<: *confined
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      keys: {condition: service_completed_successfully}
    command: [binfleetd, coordinator]
    environment:
      BINFLEET_LISTEN: 0.0.0.0:7460
      BINFLEET_HTTP_LISTEN: 0.0.0.0:7461
      BINFLEET_CREDENTIALS: /keys
      BINFLEET_DATA_DIR: /data/coordinator
    healthcheck:
      <<: *healthcheck
      test: [CMD, binfleet, health, --tls-ca, /keys/coordinator/ca.crt]
    ports:
      - ${PUBLISH_ON:-127.0.0.1}:7460:7460
      - ${PUBLISH_ON:-127.0.0.1}:7461:7461
    volumes: ["coordinator-keys:/keys/coordinator:ro", "coordinator:/data"]

  # Workers have no disk, so `--scale worker=N` may change their number at any time.
  worker:
    <<: *worker
    environment: {<<: *worker-environment, BINFLEET_DEVICE: cpu}
    mem_limit: ${WORKER_MEMORY:-4g} # Its cells may take 80% of this.
    deploy: {replicas: 2}

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    image: binfleet:cuda
    build: {context: ., dockerfile: deploy/Dockerfile, args: {DEVICE: cuda}}
    environment: {<<: *worker-environment, BINFLEET_DEVICE: "cuda:0"}
    shm_size: 1g # For NCCL, once there is a second GPU worker.
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]

volumes:
  client-keys:
  coordinator-keys:
  worker-keys:
  coordinator:
