apiVersion: 1
providers:
  - name: fedvib
    folder: fedvib
    type: file
    options:
      path: /etc/grafana/dashboards
