apiVersion: 1
providers:
  - name: stream-detect
    type: file
    options:
      path: /etc/grafana/dashboards
