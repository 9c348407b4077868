# Three Hookwheel nodes; docs/install.md has the steps.
# The headless Service must publish pods that are not ready, and the pods must
# start in parallel. Otherwise the first nodes never find each other.
apiVersion: v1
kind: Service
metadata: {name: hookwheel-nodes}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: hookwheel}
---
apiVersion: v1
kind: Service
metadata: {name: hookwheel}
spec:
  selector: {app: hookwheel}
  ports: [{name: data, port: 7870}, {name: control, port: 7871}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: hookwheel}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: hookwheel}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: hookwheel}
spec:
  serviceName: hookwheel-nodes
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: hookwheel}}
  template:
    metadata: {labels: {app: hookwheel}}
    spec:
      enableServiceLinks: false # They would add HOOKWHEEL_* variables.
      securityContext: {fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch} # The image's user.
      terminationGracePeriodSeconds: 45
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: hookwheel}}}
      containers:
        - name: hookwheel
          image: registry.example.com/hookwheel
          command: [hookwheel, serve]
          args:
            - --data-dir=/data
            - --data-addr=:7870
            - --control-addr=:7871
            - --cluster-addr=:7872
            - --advertise-addr=$(POD).hookwheel-nodes:7872
            - --join=hookwheel-0.hookwheel-nodes:7872,hookwheel-1.hookwheel-nodes:7872,hookwheel-2.hookwheel-nodes:7872
            - --bootstrap-expect=3
            - --public-url=https://hooks.example.com
            - --shutdown-delay=10s
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          envFrom: [{secretRef: {name: hookwheel}}]
          readinessProbe: {httpGet: {path: /readyz, port: 7870}, periodSeconds: 2, failureThreshold: 3}
          livenessProbe: {httpGet: {path: /healthz, port: 7871}, periodSeconds: 10, failureThreshold: 6}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}
