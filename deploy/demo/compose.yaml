# A whole federation on one machine: `docker compose up`. See docs/deploy.md.
x-after-secrets: &after-secrets
  secrets: {condition: service_completed_successfully}
x-after-setup: &after-setup
  setup: {condition: service_completed_successfully}
x-fedvib: &fedvib
  extends: {file: ../services.yaml, service: confined}
  build: {context: ../.., dockerfile: deploy/Dockerfile, target: gateway}
  depends_on: *after-setup

services:
  secrets:
    extends: {file: ../services.yaml, service: secrets}
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: aggregator}

  setup:
    <<: *fedvib
    command: python -m simulators.compose_demo /srv
    restart: "no"
    network_mode: none
    depends_on: *after-secrets
    volumes:
      - alpha:/srv/alpha
      - beta:/srv/beta
      - gamma:/srv/gamma
      - aggregator:/srv/aggregator
      - broker:/srv/broker
      - sensors:/srv/sensors

  broker:  # the federation's, with mutual TLS
    extends: {file: ../services.yaml, service: mosquitto}
    command: mosquitto -c /srv/broker/federation/mosquitto.conf
    depends_on: *after-setup
    volumes: ["broker:/srv/broker:ro"]

  aggregator:
    <<: *fedvib
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: aggregator}
    command: fedvib aggregator --config /srv/aggregator/aggregator.toml
    volumes: ["aggregator:/srv/aggregator", "secrets:/srv/secrets:ro"]

  mosquitto:  # stands for all three plants' own brokers
    extends: {file: ../services.yaml, service: plant-mosquitto}
    depends_on: *after-secrets

  alpha:
    <<: *fedvib
    command: fedvib edge --config /srv/alpha/edge.toml
    ports: ["127.0.0.1:8751:8751"]
    volumes: ["alpha:/srv/alpha", "secrets:/srv/secrets:ro"]

  beta:
    <<: *fedvib
    command: fedvib edge --config /srv/beta/edge.toml
    ports: ["127.0.0.1:8752:8752"]
    volumes: ["beta:/srv/beta", "secrets:/srv/secrets:ro"]

  gamma:
    <<: *fedvib
    command: fedvib edge --config /srv/gamma/edge.toml
    ports: ["127.0.0.1:8753:8753"]
    volumes: ["gamma:/srv/gamma", "secrets:/srv/secrets:ro"]

  replay:
    <<: *fedvib
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: diagnosis}
    command: >-
      fedvib replay /srv/sensors/manifest.csv --loop --broker mqtt://mosquitto:1883
      --username sensor --password-file /srv/secrets/mqtt-sensor.password
      --point pump7-de --point fan2-de --point compressor1-de --point fan2-nde
      --point mixer3-de --point pump4-de
    volumes: ["sensors:/srv/sensors:ro", "secrets:/srv/secrets:ro"]

  influxdb:
    extends: {file: ../services.yaml, service: influxdb}
    depends_on: *after-secrets
    environment: {DOCKER_INFLUXDB_INIT_RETENTION: 7d}

  grafana:
    extends: {file: ../services.yaml, service: grafana}
    depends_on: *after-secrets
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/generated/plant:/etc/grafana/dashboards/plant:ro
      - ../grafana/generated/cloud:/etc/grafana/dashboards/cloud:ro
      - ../grafana/generated/plant-alerts.json:/etc/grafana/provisioning/alerting/plant.json:ro
      - ../grafana/generated/cloud-alerts.json:/etc/grafana/provisioning/alerting/cloud.json:ro

volumes:
  secrets:
  alpha:
  beta:
  gamma:
  aggregator:
  broker:
  sensors:
  influxdb:
  influxdb-config:
  grafana:
