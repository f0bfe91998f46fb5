# A secured fleet on one host: `docker compose up --wait`. See docs/operations.md.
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
  start_period: 30m # A daemon answers only once it has loaded its data directory.

x-worker: &worker
  <<: *confined
  restart: unless-stopped
  stop_grace_period: 5m # To save its books. A kill loses nothing, but slows the next start.
  depends_on:
    coordinator: {condition: service_healthy}
  environment:
    BINFLEET_COORDINATOR: coordinator:7460
    BINFLEET_LISTEN: 0.0.0.0:7460
    BINFLEET_CREDENTIALS: /keys
    BINFLEET_DATA_DIR: /data/worker
  healthcheck:
    <<: *healthcheck
    test: [CMD, binfleet, health, worker, --tls-ca, /keys/worker/ca.crt]

x-cpu-worker: &cpu-worker
  <<: *worker
  mem_limit: ${WORKER_MEMORY:-4g} # Its cells may take 80% of this.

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

  # A worker is its volume, so each is a service and none is a replica.
  worker-1:
    <<: *cpu-worker
    command: [binfleetd, worker, --device, cpu, --advertise, "worker-1:7460"]
    volumes: ["worker-keys:/keys/worker:ro", "worker-1:/data"]

  worker-2:
    <<: *cpu-worker
    command: [binfleetd, worker, --device, cpu, --advertise, "worker-2:7460"]
    volumes: ["worker-keys:/keys/worker:ro", "worker-2:/data"]

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    image: binfleet:cuda
    build: {context: ., dockerfile: deploy/Dockerfile, args: {DEVICE: cuda}}
    command: [binfleetd, worker, --device, "cuda:0", --advertise, "worker-gpu:7460"]
    volumes: ["worker-keys:/keys/worker:ro", "worker-gpu:/data"]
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
  worker-1:
  worker-2:
  worker-gpu:
