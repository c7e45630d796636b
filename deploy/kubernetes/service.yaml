apiVersion: v1
kind: Service
metadata:
  name: stream-detect
spec:
  clusterIP: None
  # A worker that is not ready is the one whose metrics matter most.
  publishNotReadyAddresses: true
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
