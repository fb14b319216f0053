# Scales on the backlog that more pods could run, in place of Kafka's lag.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: keyrail
spec:
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        threshold: "1000"
        # An empty result counts as 0.
        query: |
          sum(
            keyrail_partition_runnable_records{group="billing", topic="orders"}
              unless keyrail_partition_paused == 1
              unless keyrail_partition_halted == 1
              unless ignoring (partition) (keyrail_outage == 1 or keyrail_fuse_blown == 1)
          )
