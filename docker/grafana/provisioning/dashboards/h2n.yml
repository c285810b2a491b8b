apiVersion: 1
providers:
  - name: h2n
    type: file
    options:
      path: /etc/grafana/dashboards
