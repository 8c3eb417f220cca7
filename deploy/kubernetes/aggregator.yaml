# The aggregator beside an existing broker cluster. Set the image and the brokers: see docs/deploy.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: fedvib-aggregator
data:
  aggregator.toml: |
    folder = "/srv/keys"
    data_dir = "/var/lib/fedvib/data"
    # The cluster's service, or each of its nodes to fail over between.
    broker.url = ["mqtts://mqtt-0.example.com:8883", "mqtts://mqtt-1.example.com:8883"]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fedvib-aggregator
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fedvib-aggregator
spec:
  # A federation has one aggregator, so the old one stops before the new one starts. Plants wait for it.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: fedvib-aggregator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fedvib-aggregator}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: aggregator
          image: registry.example.com/fedvib-aggregator:0.1.0
          command: [fedvib, aggregator, --config, /etc/fedvib/aggregator.toml]
          # No liveness probe: a restart would not mend a broker that is down.
          readinessProbe:
            exec:
              command: [fedvib, status, --config, /etc/fedvib/aggregator.toml]
            periodSeconds: 30
            timeoutSeconds: 20
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/fedvib, readOnly: true}
            - {name: keys, mountPath: /srv/keys, readOnly: true}
            - {name: data, mountPath: /var/lib/fedvib}
      volumes:
        - name: config
          configMap: {name: fedvib-aggregator}
        - name: keys
          secret: {secretName: fedvib-aggregator-keys, defaultMode: 288}  # 0440
        - name: data
          persistentVolumeClaim: {claimName: fedvib-aggregator}
---
# The aggregator listens on nothing.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fedvib-aggregator
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: fedvib-aggregator}
  policyTypes: [Ingress]
