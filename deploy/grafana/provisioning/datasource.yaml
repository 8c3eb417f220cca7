apiVersion: 1
datasources:
  - name: fedvib
    uid: fedvib
    type: influxdb
    access: proxy
    url: http://influxdb:8086
    jsonData:
      version: InfluxQL
      dbName: fedvib
      httpMode: GET
      httpHeaderName1: Authorization
      timeInterval: 15s  # longer than a gateway's period_s and report_every_s, or charts fall into dots
    secureJsonData:
      httpHeaderValue1: Token $__file{/srv/secrets/influx.token}
