"""Where results go: MQTT, InfluxDB and webhooks."""
