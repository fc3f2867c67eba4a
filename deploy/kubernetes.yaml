# A cluster of three nodes, for a Kafka and a NATS with JetStream that you already run. Set Kafka's address below. Then:
#
#   kubectl create configmap livecube --from-file=livecube.yaml --from-file=shops.csv
#   kubectl create secret generic livecube --from-literal=secret="$(openssl rand -hex 32)" \
#     --from-literal=nats=nats://node:PASSWORD@nats:4222
#   kubectl apply -f kubernetes.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: livecube
spec:
  replicas: 3
  serviceName: livecube-nodes
  # Nodes find each other through Kafka, and none is first.
  podManagementPolicy: Parallel
  # In an update, slices settle before the next node goes.
  minReadySeconds: 30
  selector:
    matchLabels: {app.kubernetes.io/name: livecube}
  template:
    metadata:
      labels: {app.kubernetes.io/name: livecube}
    spec:
      # Service links are variables that begin with LIVECUBE_, as flags do.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # A node that is told to stop serves on for up to half a minute, while others take its slices.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: livecube}
      containers:
        - name: livecube
          image: livecube # build it with the Dockerfile, and name your registry's copy here
          env:
            - {name: LIVECUBE_KAFKA, value: "kafka:9092"}
            - {name: LIVECUBE_NATS, valueFrom: {secretKeyRef: {name: livecube, key: nats}}}
            # 1 if NATS is a single server.
            - {name: LIVECUBE_NATS_REPLICAS, value: "3"}
            - {name: LIVECUBE_CLUSTER, value: main}
            # Fixed for the cluster's life, and the most nodes that can share its work.
            - {name: LIVECUBE_SLICES, value: "6"}
            - {name: LIVECUBE_AUTH_SECRET_FILE, value: /run/livecube/secret}
            - {name: LIVECUBE_MEMORY, value: 3GiB}
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          # /readyz is about this node, so a slice that moves or a stream that stops takes none out of the Service.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: cube, mountPath: /etc/livecube, readOnly: true}
            - {name: secret, mountPath: /run/livecube, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: cube, configMap: {name: livecube}}
        - {name: secret, secret: {secretName: livecube}}
  # JetStream has the checkpoints too. A node's own disk spares it their download.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
# For queries: any ready node answers any of them.
apiVersion: v1
kind: Service
metadata:
  name: livecube
spec:
  selector: {app.kubernetes.io/name: livecube}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# For Prometheus: every node, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: livecube-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: livecube}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: livecube
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: livecube}
