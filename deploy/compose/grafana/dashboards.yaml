apiVersion: 1
providers:
  - name: keyrail
    type: file
    options:
      path: /etc/dashboards
