image:
  # Required: where you pushed the image that deploy/Dockerfile builds.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  pullSecrets: []

# A Secret of yours, all of whose keys become variables. It must have TOLLGATE_DATABASE_URL,
# TOLLGATE_SECRET_KEY and TOLLGATE_ADMIN_TOKEN, and may have the store's AWS_* and MCP_API_KEY.
secretName: tollgate
# Required: where workspaces outlive their executor, as s3://BUCKET/PREFIX.
objectStore: ""
# The address that clients use. The gateway's Service by default.
publicUrl: ""
# More variables for every node, such as OTEL_EXPORTER_OTLP_ENDPOINT or TOLLGATE_TRUSTED_PROXIES.
env: {}
# How long running calls get to finish when a pod stops.
shutdownSeconds: 120
# "[::]" on an IPv6 network.
bindAddress: 0.0.0.0

serviceAccount:
  annotations: {}

service:
  type: ClusterIP
  annotations: {}

# Each role scales between its two counts by CPU use, as a percentage of its request. With equal
# counts it has no autoscaler.
gateway:
  minReplicas: 2
  maxReplicas: 20
  targetCpuPercent: 70
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 2Gi}
  env: {}
  nodeSelector: {}
  tolerations: []

# The ledger and the limiter.
ledger:
  minReplicas: 2
  maxReplicas: 8
  targetCpuPercent: 70
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 2Gi}
  env: {}
  nodeSelector: {}
  tolerations: []

executor:
  minReplicas: 2
  maxReplicas: 20
  targetCpuPercent: 60
  targetMemoryPercent: 75
  # Sandboxes count against these, and workspaces against the storage.
  resources:
    requests: {cpu: "2", memory: 8Gi, ephemeral-storage: 50Gi}
    limits: {memory: 8Gi}
  # Sandboxes need a privileged container. Without them an executor is as confined as the other
  # roles, and runs plugins, HTTP connectors and the web tools.
  sandboxes: true
  env:
    TOLLGATE_MAX_SANDBOXES: "64"
  nodeSelector: {}
  tolerations: []

networkPolicy:
  enabled: true
  # Who may reach the MCP port, as NetworkPolicy peers. Empty is everyone.
  clients: []
  # Who may reach the admin port, which also has the metrics. Empty is nobody.
  operators: []
  # Nodes may reach DNS, each other and public addresses, and of private ones only what these
  # NetworkPolicy rules allow. Add a private object store, and private connectors.
  egress:
    - ports:
        - port: 5432
        - port: 4317
        - port: 4318
