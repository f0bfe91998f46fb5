# Makes docker-compose.yml a fleet of three coordinators, on your own PostgreSQL and S3:
#   docker compose -f docker-compose.yml -f docker-compose.postgres.yml up --wait
# storage.env names the two, and holds their secrets. See docs/deploying.md.

x-coordinator: &coordinator
  # Without `raw`, a $ in a password would start a variable.
  env_file: [{path: "${STORAGE_ENV:-storage.env}", format: raw}]

x-coordinator-environment: &coordinator-environment
  BINFLEET_DATA_DIR: ""
  BINFLEET_SPILL_DIR: /data # Spill files have no names, so all may share the volume.

x-worker: &worker
  environment:
    BINFLEET_COORDINATOR: coordinator:7460,coordinator-2:7460,coordinator-3:7460

services:
  coordinator:
    <<: *coordinator
    environment: {<<: *coordinator-environment, BINFLEET_ADVERTISE: "coordinator:7460"}

  coordinator-2:
    <<: *coordinator
    extends: {file: docker-compose.yml, service: coordinator}
    environment: {<<: *coordinator-environment, BINFLEET_ADVERTISE: "coordinator-2:7460"}
    ports: !override
      - ${PUBLISH_ON:-127.0.0.1}:7462:7460
      - ${PUBLISH_ON:-127.0.0.1}:7463:7461

  coordinator-3:
    <<: *coordinator
    extends: {file: docker-compose.yml, service: coordinator}
    environment: {<<: *coordinator-environment, BINFLEET_ADVERTISE: "coordinator-3:7460"}
    ports: !override
      - ${PUBLISH_ON:-127.0.0.1}:7464:7460
      - ${PUBLISH_ON:-127.0.0.1}:7465:7461

  worker: *worker
  worker-gpu: *worker
