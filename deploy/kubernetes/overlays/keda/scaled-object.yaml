apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: keyrail
  labels:
    app.kubernetes.io/name: keyrail
spec:
  scaleTargetRef:
    name: keyrail
  # Never 0: nothing would wake a worker for a retry, a timer or a replay.
  minReplicaCount: 1
  # The source topic's partition count. A pod beyond it would have no work.
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each step is a rebalance, and a backlog that has just gone may return.
        scaleDown:
          stabilizationWindowSeconds: 300
          policies:
            - {type: Pods, value: 1, periodSeconds: 60}
  # One trigger for each source topic.
  triggers:
    - type: kafka
      metadata:
        # KEDA runs in its own namespace, so the brokers need their full names.
        bootstrapServers: kafka.default.svc:9092
        consumerGroup: billing
        # Without it KEDA counts the side topics too: retries that are not due
        # would look like backlog, and their partitions would raise the cap.
        topic: orders
        lagThreshold: "1000"
        # Where keyrail starts a new group.
        offsetResetPolicy: earliest
        # More pods do not help a partition that is paused or halted.
        excludePersistentLag: "true"
