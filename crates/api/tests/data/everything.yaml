# One of each kind, with every field that Tenon reads. "SECRET" marks what a snapshot must drop.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general, uid: pool-1, annotations: {note: SECRET}}
spec:
  weight: 10
  limits: {cpu: 1000, memory: 1Ti, nodes: 50, nvidia.com/gpu: 0}
  disruption:
    consolidationPolicy: Balanced
    consolidateAfter: 1m30s
    budgets:
    - nodes: 20%
    - {nodes: "0", schedule: "0 9 * * mon-fri", duration: 8h, reasons: [Underutilized]}
  template:
    metadata: {labels: {team: shop}}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
      - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64], minValues: 2}
      - {key: karpenter.k8s.aws/instance-cpu, operator: Gte, values: [4]}
      taints: [{key: team, value: shop, effect: NoSchedule}]
      startupTaints: [{key: cni, effect: NoExecute}]
      expireAfter: 720h
      terminationGracePeriod: 1h
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: general-abc
  uid: claim-1
  creationTimestamp: 2026-01-05T00:00:00Z
  labels: {karpenter.sh/nodepool: general}
  finalizers: [karpenter.sh/termination]
spec:
  nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
  requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64, arm64], minValues: 2}]
  taints: [{key: team, value: shop, effect: NoSchedule}]
  startupTaints: [{key: cni, effect: NoExecute}]
  resources: {requests: {cpu: 1500m, pods: 3}}
status:
  providerID: kwok://node-1
  nodeName: node-1
  imageID: ami-1
  capacity: {cpu: 4}
  allocatable: {cpu: 3900m}
  lastPodEventTime: 2026-01-05T01:00:00Z
  conditions:
  - {type: Initialized, status: "True", reason: Initialized, lastTransitionTime: 2026-01-05T00:01:00Z}
---
apiVersion: karpenter.kwok.sh/v1alpha1
kind: KWOKNodeClass
metadata: {name: default}
spec: {nodeRegistrationDelay: 5s}
status: {conditions: [{type: Ready, status: "False"}]}
---
apiVersion: tenon.sh/v1alpha1
kind: NodePoolPolicy
metadata: {name: careful}
spec:
  nodePools: [general]
  mode: Observe
  evictionCost: 0.25
  launchCost: "1"
  nodeCost: "0.01"
  payback: 12h
  minSaving: 7.5%
  minNodeLifetime: 0
  maxEvictionsPerMinute: 30
  jobDriftTimeout: 6h
  spreadCost: 0.02
  workloads:
  - {namespaces: [db], selector: {matchLabels: {app: pg}}, ownerKinds: [StatefulSet], protection: DoNotConsolidate}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {tier: front}}
---
apiVersion: v1
kind: Node
metadata:
  name: node-1
  uid: node-uid-1
  creationTimestamp: 2026-01-05T00:00:30Z
  deletionTimestamp: 2026-01-06T00:00:00Z
  labels: {kubernetes.io/hostname: node-1}
  annotations: {karpenter.sh/do-not-disrupt: "true", csi.volume.kubernetes.io/nodeid: SECRET}
  finalizers: [karpenter.sh/termination]
spec:
  providerID: kwok://node-1
  unschedulable: true
  taints: [{key: team, value: shop, effect: NoSchedule}]
status:
  addresses: [{type: ExternalIP, address: SECRET}]
  images: [{names: [SECRET]}]
  capacity: &capacity {cpu: "4", memory: 16Gi, pods: "58"}
  allocatable: {<<: *capacity, cpu: 3900m, memory: 15Gi}
  conditions: [{type: Ready, status: "True", message: SECRET}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: kube-system}
spec:
  template:
    metadata: {labels: {app: agent}, annotations: {checksum: SECRET}}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      containers:
      - {name: agent, image: SECRET, ports: [{containerPort: 9100}], resources: {limits: {cpu: 100m}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop, uid: deployment-1}
spec:
  replicas: 2
  minReadySeconds: 15
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 200%, maxUnavailable: 0}}
  template:
    metadata: {labels: {app: web}, annotations: {checksum: SECRET, karpenter.sh/do-not-disrupt: "true"}}
    spec:
      containers: [{name: web, image: SECRET, resources: {requests: {cpu: 250m}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop, uid: pdb-1, generation: 2}
spec: {minAvailable: 50%, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {app: web}}}
status: {disruptionsAllowed: 1, expectedPods: 2, observedGeneration: 1}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: gp3, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/aws-ebs
parameters: {kmsKeyId: SECRET}
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [a]}]}]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: node-1}
spec: {drivers: [{name: ebs.csi.aws.com, nodeID: SECRET, allocatable: {count: 25}}, {name: efs.csi.aws.com}]}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: csi-1}
spec: {nodeName: node-1, source: {persistentVolumeName: pv-1}}
status: {attachmentMetadata: {token: SECRET}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-1, labels: {topology.kubernetes.io/zone: a}}
spec:
  csi: {driver: ebs.csi.aws.com, volumeHandle: vol-1, volumeAttributes: {password: SECRET}}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-2}
spec:
  gcePersistentDisk: {pdName: disk-2}
  storageClassName: local
  capacity: {storage: 2Gi}
  claimRef: {namespace: shop, name: kept, uid: SECRET}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: shop, annotations: {volume.kubernetes.io/selected-node: node-1}}
spec: {volumeName: pv-1, storageClassName: gp3, accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1Gi}}}
status: {phase: Lost}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  namespace: shop
  uid: pod-1
  creationTimestamp: 2026-01-05T00:02:00Z
  labels: {app: web, revision: r1}
  annotations:
    karpenter.sh/do-not-disrupt: 30m
    tenon.sh/eviction-cost: "2.5"
    controller.kubernetes.io/pod-deletion-cost: "-100"
    kubectl.kubernetes.io/last-applied-configuration: SECRET
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: set-1, controller: true}]
  managedFields: [{manager: SECRET}]
spec:
  nodeName: node-1
  priority: 7
  serviceAccountName: SECRET
  overhead: {cpu: 10m}
  resources: {requests: {memory: 1Gi}}
  nodeSelector: {team: shop}
  tolerations: [{key: team, value: shop}]
  initContainers:
  - {name: mesh, restartPolicy: Always, args: [SECRET], resources: {requests: {cpu: 100m}}}
  containers:
  - name: web
    image: SECRET
    command: [SECRET]
    env: [{name: PASSWORD, value: SECRET}]
    livenessProbe: {httpGet: {httpHeaders: [{name: Authorization, value: SECRET}]}}
    ports: [{containerPort: 80, hostPort: 8080, hostIP: 127.0.0.1, protocol: UDP}]
    resources: {requests: {cpu: 500m}, limits: {nvidia.com/gpu: 1}}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
  - {name: scratch, ephemeral: {volumeClaimTemplate: {metadata: {annotations: {key: SECRET}}}}}
  - {name: old, rbd: {image: disk, pool: fast, readOnly: true, keyring: SECRET}}
  - {name: keys, secret: {secretName: SECRET}}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
  topologySpreadConstraints:
  - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}
status:
  phase: Running
  podIP: SECRET
  startTime: 2026-01-05T00:02:05Z
  conditions: [{type: Ready, status: "True"}]
  containerStatuses:
  - {name: web, imageID: SECRET, resources: {requests: {cpu: 600m}}, allocatedResources: {cpu: 700m}}
  initContainerStatuses:
  - {name: mesh, resources: {requests: {cpu: 200m}}, lastState: {terminated: {message: SECRET}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: batch-1
  namespace: shop
  annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
spec:
  schedulingGates: [{name: example.com/quota}]
  resourceClaims: [{name: gpu, resourceClaimName: batch-gpu}]
  containers: [{name: batch}]
status:
  nominatedNodeName: node-1
  conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: SECRET}]
---
apiVersion: v1
kind: Pod
metadata: {name: static, namespace: kube-system, annotations: {kubernetes.io/config.mirror: abc}}
spec: {nodeName: node-1, schedulerName: other, containers: [{name: static}]}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: eks, uid: class-1, generation: 3}
spec:
  role: SECRET
  userData: SECRET
  tags: {owner: SECRET}
  amiFamily: Bottlerocket
  amiSelectorTerms: [{name: SECRET}]
  subnetSelectorTerms: [{id: SECRET}]
  instanceStorePolicy: RAID0
  ipPrefixCount: 1
  connectionTracking: {udpTimeout: 30}
  cpuOptions: {nestedVirtualization: enabled}
  networkInterfaces: [{networkCardIndex: 1, deviceIndex: 2, interfaceType: efa-only}]
  blockDeviceMappings: [{deviceName: /dev/xvdb, rootVolume: true, ebs: {volumeSize: 80Gi, kmsKeyID: SECRET}}]
  kubelet:
    clusterDNS: [SECRET]
    maxPods: 110
    podsPerCore: 10
    kubeReserved: {cpu: 100m}
    systemReserved: {memory: 1Gi}
    evictionHard: {memory.available: 5%, nodefs.available: 2Gi}
status:
  instanceProfile: SECRET
  conditions: [{type: Ready, status: "True", observedGeneration: 2, message: SECRET}]
  subnets: [{id: SECRET, zone: a, zoneID: az1}]
  amis: [{id: SECRET, requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}]
  capacityReservations:
  - {id: cr-1, ownerID: SECRET, availabilityZone: a, instanceType: m5.large, reservationType: capacity-block, interruptible: true, state: expiring}
---
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: fuse, generation: 2}
spec:
  requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]
  priceAdjustment: -10%
  capacity: {example.com/fuse: 1}
  weight: 7
status:
  conditions: [{type: Ready, status: "True", observedGeneration: 2}]
---
apiVersion: tenon.sh/v1alpha1
kind: PriceAgreement
metadata: {name: acme}
spec:
  discounts: [{discount: 7%, requirements: [{key: kubernetes.io/arch, operator: Exists}]}]
  reservedInstances: [{instanceType: m5.large, count: 4, zone: a, operatingSystem: windows, sizeFlexible: true}]
  savingsPlans: [{hourlyCommitment: "1.5", discount: 27%, instanceFamily: c7g}]
---
apiVersion: tenon.sh/v1alpha1
kind: NodePoolState
metadata: {name: general, managedFields: [{manager: SECRET}]}
state: {version: 1, anything: [{goes: true}]}
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata: {name: spare, namespace: shop}
spec: {podTemplateRef: {name: spare}, replicas: 2, percentage: 10, limits: {cpu: 8}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: spare, namespace: shop}
template:
  metadata: {labels: {app: spare}}
  spec:
    nodeSelector: {kubernetes.io/arch: arm64}
    containers: [{name: spare, image: SECRET, resources: {requests: {cpu: 1}}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop, uid: set-1}
spec:
  updateStrategy: {rollingUpdate: {partition: 1}}
  template:
    spec:
      preemptionPolicy: Never
      containers: [{name: db, image: SECRET, resources: {requests: {cpu: 2}}}]
status: {currentRevision: db-1, updateRevision: db-2}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: db, namespace: shop, uid: vpa-1}
spec:
  targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}
  recommenders: [{name: SECRET}]
status:
  recommendation: {containerRecommendations: [{containerName: db, target: {cpu: 1}}]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: report
  namespace: shop
  uid: job-1
  ownerReferences: [{kind: CronJob, name: report, uid: cron-1, controller: true}]
spec:
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  template: {spec: {containers: [{name: report, image: SECRET}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report, namespace: shop, uid: cron-1}
spec:
  schedule: "30 2 * * 1-5"
  timeZone: UTC
  suspend: true
  jobTemplate: {spec: {template: {spec: {containers: [{name: report, image: SECRET}]}}}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec:
  extendedResourceName: example.com/gpu
  selectors: [{cel: {expression: device.driver == 'gpu.example.com'}}]
  config: [{opaque: {driver: gpu.example.com, parameters: {key: SECRET}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: node-1-gpus}
spec:
  driver: gpu.example.com
  nodeName: node-1
  pool: {name: node-1, generation: 1, resourceSliceCount: 1}
  devices: [{attributes: {model: {string: a}}, capacity: {memory: {value: 16Gi}}, name: gpu-0}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: held, namespace: shop}
spec:
  devices:
    requests: [{name: gpu, exactly: {deviceClassName: gpu}}]
    config: [{opaque: {driver: gpu.example.com, parameters: {key: SECRET}}}]
status:
  allocation: {devices: {results: [{request: gpu, driver: gpu.example.com, pool: node-1, device: gpu-0}]}}
  reservedFor: [{resource: pods, name: web-1}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu, namespace: shop}
spec:
  spec: {devices: {requests: [{name: gpu, firstAvailable: [{name: two, deviceClassName: gpu, count: 2}]}]}}
