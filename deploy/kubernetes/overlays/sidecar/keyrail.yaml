brokers: [kafka:9092]
group: billing
log-format: json
# Keep the pod's terminationGracePeriodSeconds at least 15 s above this.
drain-timeout: 30s
routes:
  - topic: orders
    webhook: http://127.0.0.1:8080/events
    # The pod takes no partitions until its own service can handle them.
    webhook-ready: http://127.0.0.1:8080/ready
    concurrency: 64
