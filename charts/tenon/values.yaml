# A value that Karpenter's chart also has means the same here. Tenon's own come first.

# Where machines come from: aws, kwok, or karpenter to run beside a Karpenter that goes on launching them.
provider: aws
# Run one replica that may only read, and exports what it would do and save.
dryRun: false
# How evicted pods are aimed at their nodes: auto, affinity, nominate or "off".
steering: auto
# true or false overrides every NodePoolPolicy. With false and steering off, Tenon has no right to edit pods.
startBeforeStop: null
headroom:
  # false overrides every NodePoolPolicy, and takes away the right to create placeholders.
  enabled: true
# The image of the pods that hold headroom. Empty is Kubernetes' pause image.
placeholderImage: ""

# ValidatingAdmissionPolicies that bound Tenon's writes to pods and to its webhook. They need Kubernetes 1.30.
admissionPolicies:
  enabled: true

# Neither set is ever deleted, by an uninstall, an upgrade or Argo CD.
crds:
  # The definitions of the group tenon.sh.
  tenon: true
  # NodePool, NodeClaim and the rest of Karpenter's. Only for a cluster that does not have them.
  karpenter: false

# To take over, this must be the Lease that Karpenter holds. `tenon preflight` names it. Beside Karpenter, this
# name becomes tenon-leader-election.
leaderElection:
  name: karpenter-leader-election
  # Empty is the release's namespace.
  namespace: ""
  # Leases, as namespace/name, of autoscalers that manage other nodes.
  ignoredLeases: []
  # Where another autoscaler's Lease counts, besides the release's namespace and the one above.
  karpenterNamespaces: [kube-system, karpenter]

webhook:
  # The API server must reach the pods on this port.
  port: 8443

# A Job that runs `tenon cleanup` after an uninstall and, beside Karpenter, a CronJob that runs it if Tenon has died.
cleanup:
  enabled: true
  resources: {}

# Alert rules for the Prometheus operator.
prometheusRule:
  enabled: false
  additionalLabels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

settings:
  # Required on AWS.
  clusterName: ""
  clusterEndpoint: ""
  clusterCABundle: ""
  interruptionQueue: ""
  eksControlPlane: false
  isolatedVPC: false
  vmMemoryOverheadPercent: 0.075
  reservedENIs: "0"
  amiRefreshInterval: 1m
  subnetRefreshInterval: 1m
  securityGroupRefreshInterval: ""
  enableZonalShift: false
  legacyNodeRepair: false
  # Skips EC2's dry-run validation of node classes. It has no bearing on `dryRun`.
  disableDryRun: false
  # Tenon's own: how long a new AMI is left unused, and whether a rebalance recommendation replaces its node.
  amiWait: ""
  replaceOnRebalance: false
  batchMaxDuration: 10s
  batchIdleDuration: 1s
  preferencePolicy: Respect
  minValuesPolicy: Strict
  # Leaves out the metrics of single pods and nodes.
  disableClusterStateObservability: false
  # nodeRepair is off unless it is set. nodeOverlay, reservedCapacity, spotToSpotConsolidation, staticCapacity and
  # capacityBuffer are on unless they are set.
  featureGates: {}

controller:
  containerName: controller
  image:
    # A released chart names the released image.
    repository: tenon
    # Empty is the chart's appVersion.
    tag: ""
    digest: ""
  # More flags of `tenon run`.
  extraArgs: []
  env: []
  envFrom: []
  resources:
    requests:
      cpu: 500m
      memory: 1Gi
  # Added to a context that is non-root and read-only, and has no capability.
  securityContext: {}
  extraVolumeMounts: []
  sidecarContainer: []
  sidecarVolumeMounts: []
  metrics:
    port: 8080
  healthProbe:
    port: 8081

logLevel: info
logOutputPaths: [stdout]
logErrorOutputPaths: [stderr]

nameOverride: ""
fullnameOverride: ""
additionalLabels: {}
additionalAnnotations: {}
imagePullPolicy: IfNotPresent
imagePullSecrets: []

serviceAccount:
  create: true
  name: ""
  annotations: {}
additionalClusterRoleRules: []

service:
  annotations: {}
serviceMonitor:
  enabled: false
  additionalLabels: {}
  relabelings: []
  metricRelabelings: []
  endpointConfig: {}
  sampleLimit: null

replicas: 2
revisionHistoryLimit: 10
strategy:
  rollingUpdate:
    maxUnavailable: 1
podDisruptionBudget:
  # Empty is the release's full name.
  name: ""
  maxUnavailable: 1

podLabels: {}
podAnnotations: {}
podSecurityContext:
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
priorityClassName: system-cluster-critical
terminationGracePeriodSeconds: 30
# Needed where the API server cannot reach pods, as on EKS with an overlay network.
hostNetwork: false
schedulerName: default-scheduler
dnsPolicy: ClusterFirst
dnsConfig: {}
initContainers: []
extraVolumes: []

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
# A pod affinity term or a spread constraint without a labelSelector gets that of Tenon's pods. Beside Karpenter
# the term against its nodes becomes a preference, since a managed cluster may have no others.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - key: karpenter.sh/nodepool
              operator: DoesNotExist
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: DoNotSchedule
