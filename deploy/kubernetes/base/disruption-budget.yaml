apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: keyrail
  labels:
    app.kubernetes.io/name: keyrail
spec:
  maxUnavailable: 1
  # While Kafka is down no pod is ready, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: keyrail
