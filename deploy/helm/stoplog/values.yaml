image:
  # No image is published. Build deploy/Dockerfile, and push it where the cluster can pull it.
  repository: stoplog
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret with the keys `node`, `admin` and `read`: three different tokens of 16 or more characters.
tokenSecret: stoplog-tokens
# The Secret also has the key `worker`. Without it, workers get the `node` token, which can rewrite the log.
hasWorkerToken: false

# A Secret with `tls.crt`, `tls.key` and `ca.crt`, to use TLS. The certificate must name the coordinators'
# Service, `*.RELEASE-peers.NAMESPACE.svc`, and 127.0.0.1 for commands that are run inside a pod.
tlsSecret: ""

# For every node. Any config key is STOPLOG_<KEY>, with two underscores to reach into a table.
env: {}
#   STOPLOG_CONNECTIONS__PROD__BROKERS: kafka:9092
#   AWS_REGION: eu-west-1
envFrom: []
#   - secretRef: { name: warehouse-credentials }

serviceAccountName: ""

coordinator:
  # Changing this does not change the Raft membership; `stoplog cluster add` and `remove` do.
  replicas: 3
  storage: 10Gi
  storageClassName: ""
  env: {}
  nodeSelector: {}
  tolerations: []
  resources:
    requests: { cpu: 250m, memory: 512Mi }

worker:
  replicas: 2
  env:
    STOPLOG_SLOTS: "8"
    STOPLOG_MEMORY: 512MiB
  nodeSelector: {}
  tolerations: []
  resources:
    requests: { cpu: "1", memory: 1Gi }
