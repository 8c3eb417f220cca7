# What demo/, plant/ and cloud/ have in common. Not a stack by itself.
services:
  confined:
    user: "10001:10001"
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    logging: &logging
      driver: local  # rotated, unlike the default

  secrets:
    extends: {service: confined}
    command: python /opt/make_secrets.py /srv/secrets
    restart: "no"
    network_mode: none
    volumes: ["secrets:/srv/secrets"]

  mosquitto:
    extends: {service: confined}
    image: eclipse-mosquitto:2.0.22

  plant-mosquitto:
    extends: {service: mosquitto}
    command: mosquitto -c /etc/mosquitto/plant.conf
    volumes:
      - ./mosquitto/plant.conf:/etc/mosquitto/plant.conf:ro
      - ./mosquitto/plant.acl:/etc/mosquitto/plant.acl:ro
      - secrets:/srv/secrets:ro

  influxdb:
    # Its entry point reads the secrets as root, sets the database up, and then drops to its own user.
    image: influxdb:2.9.1
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    logging: *logging
    environment:
      DOCKER_INFLUXDB_INIT_MODE: setup
      DOCKER_INFLUXDB_INIT_USERNAME: admin
      DOCKER_INFLUXDB_INIT_PASSWORD_FILE: /srv/secrets/influx.password
      DOCKER_INFLUXDB_INIT_ADMIN_TOKEN_FILE: /srv/secrets/influx.token
      DOCKER_INFLUXDB_INIT_ORG: fedvib
      DOCKER_INFLUXDB_INIT_BUCKET: fedvib
      INFLUXD_REPORTING_DISABLED: "true"
    volumes:
      - influxdb:/var/lib/influxdb2
      - influxdb-config:/etc/influxdb2
      - secrets:/srv/secrets:ro

  grafana:
    extends: {service: confined}
    image: grafana/grafana:12.4.11
    user: "10001:0"  # the owner of the secrets, in the group that owns the image's folders
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /srv/secrets/grafana.password
      GF_SERVER_ROOT_URL: ${GRAFANA_URL:-http://localhost:3000}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/plant/plant.json
    volumes:
      - grafana:/var/lib/grafana
      - secrets:/srv/secrets:ro
      - ./grafana/provisioning/datasource.yaml:/etc/grafana/provisioning/datasources/fedvib.yaml:ro
      - ./grafana/provisioning/dashboards.yaml:/etc/grafana/provisioning/dashboards/fedvib.yaml:ro
