# The federation's broker and aggregator, with InfluxDB and Grafana. Enrol first: see docs/deploy.md.
x-after-secrets: &after-secrets
  secrets: {condition: service_completed_successfully}

services:
  secrets:
    extends: {file: ../services.yaml, service: secrets}
    build: &build {context: ../.., dockerfile: deploy/Dockerfile, target: aggregator}

  broker:
    extends: {file: ../services.yaml, service: mosquitto}
    command: mosquitto -c /var/lib/fedvib/federation/mosquitto.conf
    ports: ["${PLANTS_ADDRESS:-127.0.0.1}:8883:8883"]
    ulimits: {nofile: 16384}
    volumes: ["broker:/var/lib/fedvib:ro"]

  broker-keys:  # only for `docker compose run`: Mosquitto's image has no `fedvib enrol`
    extends: {file: ../services.yaml, service: confined}
    build: *build
    profiles: [enrol]
    restart: "no"
    network_mode: none
    volumes: ["broker:/var/lib/fedvib"]

  aggregator:
    extends: {file: ../services.yaml, service: confined}
    build: *build
    command: fedvib aggregator --config /etc/fedvib/aggregator.toml
    depends_on: *after-secrets
    volumes:
      - ./aggregator.toml:/etc/fedvib/aggregator.toml:ro
      - aggregator:/var/lib/fedvib
      - secrets:/srv/secrets:ro

  influxdb:
    extends: {file: ../services.yaml, service: influxdb}
    depends_on: *after-secrets

  grafana:
    extends: {file: ../services.yaml, service: grafana}
    depends_on: *after-secrets
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/cloud/federation.json
    volumes:
      - ../grafana/generated/cloud:/etc/grafana/dashboards/cloud:ro
      - ../grafana/generated/cloud-alerts.json:/etc/grafana/provisioning/alerting/cloud.json:ro

volumes:
  secrets:
  broker:
  aggregator:
  influxdb:
  influxdb-config:
  grafana:
