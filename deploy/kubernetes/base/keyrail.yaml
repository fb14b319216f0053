brokers: [kafka:9092]
group: billing
log-format: json
# Keep the pod's terminationGracePeriodSeconds at least 15 s above this.
drain-timeout: 30s
routes:
  - topic: orders
    webhook: http://billing:8080/events
    concurrency: 64
    retry: [1s, 30s, 5m]
