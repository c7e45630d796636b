# A StatefulSet for its stable pod names, not for storage: state lives in Kafka. A worker that
# comes back under the same id aborts its own open transaction at once.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stream-detect
spec:
  serviceName: stream-detect
  replicas: 2 # at most one for each partition is of use
  podManagementPolicy: Parallel
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60 # time for a last snapshot
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: stream-detect
          env:
            - {name: KAFKA_BROKERS, value: "kafka:9092"}
            - {name: METRICS_LISTEN, value: "0.0.0.0:9464"}
            - name: STREAM_DETECT_WORKER
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            failureThreshold: 36 # on another type of CPU than built the image, it compiles
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/stream-detect, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/stream-detect, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: stream-detect}}
        - {name: secrets, secret: {secretName: stream-detect, optional: true}}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
