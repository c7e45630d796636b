# Edit config.yaml and the image's name, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [service.yaml, statefulset.yaml]
labels:
  - pairs: {app.kubernetes.io/name: stream-detect}
    includeSelectors: true
images:
  - name: stream-detect
    newName: registry.example.com/stream-detect # where you pushed the image
    newTag: 0.1.0
configMapGenerator:
  - name: stream-detect
    files: [config.yaml]
