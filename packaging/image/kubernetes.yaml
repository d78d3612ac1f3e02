# An ensemble of three. Put your registry's name for the image below, then: kubectl apply -f kubernetes.yaml
# Clients connect to paddock:2181.
apiVersion: v1
kind: Service
metadata:
  name: paddock
spec:
  selector: {app: paddock}
  ports:
    - {name: client, port: 2181}
---
apiVersion: v1
kind: Service
metadata:
  name: paddock-peers
spec:
  clusterIP: None
  # A server is ready once it has a quorum, for which it must find the others first.
  publishNotReadyAddresses: true
  selector: {app: paddock}
  ports:
    - {name: quorum, port: 2888}
    - {name: election, port: 3888}
    - {name: metrics, port: 7000}
---
# The servers trust whoever reaches their two ports, unless they are given TLS.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: paddock
spec:
  podSelector:
    matchLabels: {app: paddock}
  ingress:
    - ports: [{port: 2181}, {port: 7000}]
    - ports: [{port: 2888}, {port: 3888}]
      from:
        - podSelector:
            matchLabels: {app: paddock}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: paddock
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: paddock}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: paddock
spec:
  serviceName: paddock-peers
  replicas: 3
  # In order, the second would wait for the first to be ready, and the first for a quorum.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: paddock}
  template:
    metadata:
      labels: {app: paddock}
    spec:
      automountServiceAccountToken: false
      # Those variables would include PADDOCK_PORT and others that read like settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: paddock}
      containers:
        - name: paddock
          image: paddock:0.1.0
          # The pod paddock-0 is server 1.
          command:
            - bash
            - -c
            - ZOO_MY_ID=$((${HOSTNAME##*-} + 1)) exec /docker-entrypoint.sh zkServer.sh start-foreground
          env:
            - name: ZOO_SERVERS
              value: >-
                server.1=paddock-0.paddock-peers:2888:3888;2181
                server.2=paddock-1.paddock-peers:2888:3888;2181
                server.3=paddock-2.paddock-peers:2888:3888;2181
            # One volume holds the snapshots and the log.
            - name: ZOO_DATA_LOG_DIR
              value: /data
            # A new pod's name may lead to its former address for a while. The console is for `kubectl port-forward`.
            - name: ZOO_CFG_EXTRA
              value: quorumListenOnAllIPs=true metricsProvider.httpPort=7000 admin.serverAddress=127.0.0.1
          ports:
            - {name: client, containerPort: 2181}
            - {name: quorum, containerPort: 2888}
            - {name: election, containerPort: 3888}
            - {name: metrics, containerPort: 7000}
          # No port is open while the data is read. This allows an hour.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 1800
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: conf, mountPath: /conf}
      volumes:
        - {name: conf, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
