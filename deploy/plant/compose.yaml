# One plant: its broker, gateway, InfluxDB and Grafana. Edit edge.toml and .env. See docs/deploy.md.
x-after-secrets: &after-secrets
  secrets: {condition: service_completed_successfully}

services:
  secrets:
    extends: {file: ../services.yaml, service: secrets}
    build: &build {context: ../.., dockerfile: deploy/Dockerfile, target: "${GATEWAY_TARGET:-gateway}"}

  mosquitto:
    extends: {file: ../services.yaml, service: plant-mosquitto}
    depends_on: *after-secrets
    ports: ["${SENSORS_ADDRESS:-127.0.0.1}:1883:1883"]

  gateway:
    extends: {file: ../services.yaml, service: confined}
    build: *build
    command: fedvib edge --config /etc/fedvib/edge.toml
    depends_on: *after-secrets
    ports: ["${OPERATORS_ADDRESS:-127.0.0.1}:8750:8750"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8750/health')"]
      start_period: 30s
    volumes:
      - ./edge.toml:/etc/fedvib/edge.toml:ro
      - gateway:/var/lib/fedvib
      - secrets:/srv/secrets:ro

  influxdb:
    extends: {file: ../services.yaml, service: influxdb}
    depends_on: *after-secrets

  grafana:
    extends: {file: ../services.yaml, service: grafana}
    depends_on: *after-secrets
    ports: ["${OPERATORS_ADDRESS:-127.0.0.1}:3000:3000"]
    volumes:
      - ../grafana/generated/plant:/etc/grafana/dashboards/plant:ro
      - ../grafana/generated/plant-alerts.json:/etc/grafana/provisioning/alerting/plant.json:ro

volumes:
  secrets:
  gateway:
  influxdb:
  influxdb-config:
  grafana:
