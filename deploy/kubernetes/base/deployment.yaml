apiVersion: apps/v1
kind: Deployment
metadata:
  name: keyrail
  labels:
    app.kubernetes.io/name: keyrail
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: keyrail
  # An old pod leaves only once a new one has joined the group and stayed up.
  minReadySeconds: 10
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: keyrail
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # drain-timeout, and time for the last checkpoint and for leaving the group.
      terminationGracePeriodSeconds: 45
      # The Service below would put KEYRAIL_PORT and others among the settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: keyrail
      containers:
        - name: keyrail
          image: keyrail:dev
          args: [run, "--listen=:9464"]
          env:
            # A variable, so that `kubectl exec ... -- keyrail status` finds it too.
            - name: KEYRAIL_CONFIG
              value: /etc/keyrail/keyrail.yaml
            # Go collects harder near the request, which is never above the limit.
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef:
                  resource: requests.memory
          resources:
            requests:
              cpu: 250m
              memory: 448Mi
            limits:
              memory: 512Mi
          ports:
            - name: metrics
              containerPort: 9464
          # Neither Kafka nor the webhook can fail this one: a restart cures neither.
          livenessProbe:
            httpGet:
              path: /livez
              port: metrics
            timeoutSeconds: 5
            failureThreshold: 6
          # Ready means a member of the group. It paces rollouts, and stops no work.
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 3
          # A worker that cannot start says why in the last line of its log.
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/keyrail
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: keyrail
