# For finding each pod's metrics, also those of a pod that is not ready.
apiVersion: v1
kind: Service
metadata:
  name: keyrail
  labels:
    app.kubernetes.io/name: keyrail
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: keyrail
  ports:
    - name: metrics
      port: 9464
      targetPort: metrics
