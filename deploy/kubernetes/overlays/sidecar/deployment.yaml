apiVersion: apps/v1
kind: Deployment
metadata:
  name: keyrail
spec:
  template:
    spec:
      # An init container that always restarts is a sidecar (Kubernetes 1.29 and
      # later). It starts before keyrail and is stopped after it, so it can
      # answer the calls of the drain.
      initContainers:
        - name: billing
          restartPolicy: Always
          image: python:3.13-slim
          command: [python3, /app/billing.py, --host=127.0.0.1, --port=8080]
          resources:
            requests:
              cpu: 250m
              memory: 128Mi
            limits:
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: billing
              mountPath: /app
              readOnly: true
      volumes:
        - name: billing
          configMap:
            name: billing
