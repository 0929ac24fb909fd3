# No image of Navarch is published. Build one from the Dockerfile, push it, and name it here.
image:
  repository: ""
  tag: ""  # Default: the chart's appVersion.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The start of every object's name. Default: the release's name.
fullnameOverride: ""

# The URL at which people and agents reach the API server, such as https://hub.example.com:6443. It goes into the
# serving certificate and the admin's kubeconfig. Whatever is in between must pass TLS through unbroken.
externalEndpoint: ""

pki:
  # A CronJob renews the certificates in the last third of their life, and restarts the pods.
  # When it is not enabled, it still reports their dates and the snapshots to `navarch doctor`.
  renewal:
    enabled: true
  # Raise this to renew the certificates now.
  generation: 1
  validityDays: 365
  # More DNS names and IP addresses for the API server's certificate.
  extraHosts: []
  # The user in the admin's kubeconfig. Changing it takes all rights from the kubeconfigs issued before.
  adminUser: navarch-admin
  # Secrets of your own, in place of the chart's. `helm template` and Argo CD need both. See docs/guides/install.md.
  existingSecrets:
    roots: ""
    certificates: ""

# Sign people in with OpenID Connect. They have no rights until you bind roles to them on the hub.
oidc:
  issuerUrl: ""
  clientId: ""
  usernameClaim: sub
  groupsClaim: groups
  # Put before user and group names, so that the provider cannot name the admin or a system: group.
  prefix: "oidc:"
  requiredClaims: {}
  ca: ""  # PEM. Default: the image's roots.

# Audit events go to the API server's standard output as JSON lines. Its own log goes to standard error.
audit:
  enabled: false
  # The rules of an audit Policy. These record who did what, and never a body, so no Secret's value.
  rules:
    - level: None
      nonResourceURLs: [/healthz*, /livez*, /readyz*]
    - level: None
      users: ["navarch:hub", "system:apiserver", "system:kube-controller-manager"]
      resources: [{group: coordination.k8s.io, resources: [leases]}]
    - level: Metadata

hub:
  replicas: 2
  # The id that copies carry. Default: a random one, kept in etcd.
  id: ""
  # A name for a restore. The hub then holds every write to members until `navarch restore release`, once for each name.
  restore: ""
  logLevel: info
  logFormat: json
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}  # Default, here and below: prefer different nodes and zones.

apiServer:
  replicas: 2
  image:
    repository: registry.k8s.io/kube-apiserver
    tag: v1.34.3
    digest: ""
    pullPolicy: IfNotPresent
  service:
    type: ClusterIP
    port: 6443
    nodePort: 0  # Default: one that the host chooses.
    annotations: {}
    loadBalancerSourceRanges: []
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 250m, memory: 1Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

controllerManager:
  replicas: 2
  image:
    repository: registry.k8s.io/kube-controller-manager
    tag: v1.34.3
    digest: ""
    pullPolicy: IfNotPresent
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

etcd:
  # 1 or 3. Like the storage, it is fixed once there is data.
  replicas: 3
  image:
    repository: registry.k8s.io/etcd
    tag: 3.6.5-0
    digest: ""
    pullPolicy: IfNotPresent
  storage:
    size: 10Gi
    className: ""  # Default: the host's default class.
  quotaGiB: 4
  # A CronJob saves snapshots on a volume that outlives the release. It takes none of an external etcd.
  snapshots:
    enabled: true
    schedule: "17 */6 * * *"  # In UTC.
    keep: 16
    # `navarch doctor` warns when the last one is older. Change it with the schedule.
    maxAgeHours: 13
    storage:
      size: 20Gi  # It must hold two more than `keep`.
      className: ""  # Default: that of etcd's own volumes.
      existingClaim: ""
  # With endpoints, the chart runs no etcd.
  external:
    endpoints: []
    # A Secret with etcd's CA as ca.crt, and a client certificate as tls.crt and tls.key.
    secretName: ""
    prefix: /navarch
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 100m, memory: 512Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# The pods of the snapshot and renewal jobs. They take hub.nodeSelector, hub.tolerations and the hub's node affinity.
jobs:
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  podAnnotations: {}

# Lets only the API server reach etcd and the gateway, and the snapshot job etcd. Metrics stay open.
networkPolicy:
  enabled: true

priorityClassName: ""

# The user and group of every pod. Set it to null where the platform assigns them, as OpenShift does.
runAs: 65532
