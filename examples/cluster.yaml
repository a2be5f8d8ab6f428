# A shop's cluster the morning after a sale: four nodes, three of them nearly idle. The objects are those of
# `kubectl get nodepools,nodes,daemonsets,pdb,pods -A -o yaml`, cut down to the fields that matter.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["5"]}
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: 1m
    budgets:
      - nodes: "2"
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: log-agent, namespace: kube-system}
spec:
  selector: {matchLabels: {app: log-agent}}
  template:
    metadata: {labels: {app: log-agent}}
    spec:
      tolerations: [{operator: Exists}]
      containers:
        - {name: agent, image: example.com/log-agent:3, resources: {requests: {cpu: 100m, memory: 128Mi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: web}}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-14
  labels:
    karpenter.sh/capacity-type: on-demand
    karpenter.sh/nodepool: general
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: ip-10-0-1-14
    kubernetes.io/os: linux
    node.kubernetes.io/instance-type: m6i.2xlarge
    topology.kubernetes.io/region: eu-west-1
    topology.kubernetes.io/zone: eu-west-1a
status:
  capacity: {cpu: "8", memory: 30310Mi, pods: "58"}
  allocatable: {cpu: 7910m, memory: 29317Mi, pods: "58"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-87
  labels:
    karpenter.sh/capacity-type: on-demand
    karpenter.sh/nodepool: general
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: ip-10-0-1-87
    kubernetes.io/os: linux
    node.kubernetes.io/instance-type: c6i.2xlarge
    topology.kubernetes.io/region: eu-west-1
    topology.kubernetes.io/zone: eu-west-1a
status:
  capacity: {cpu: "8", memory: 15155Mi, pods: "58"}
  allocatable: {cpu: 7910m, memory: 14162Mi, pods: "58"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-2-33
  labels:
    karpenter.sh/capacity-type: on-demand
    karpenter.sh/nodepool: general
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: ip-10-0-2-33
    kubernetes.io/os: linux
    node.kubernetes.io/instance-type: m6i.2xlarge
    topology.kubernetes.io/region: eu-west-1
    topology.kubernetes.io/zone: eu-west-1b
status:
  capacity: {cpu: "8", memory: 30310Mi, pods: "58"}
  allocatable: {cpu: 7910m, memory: 29317Mi, pods: "58"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-2-90
  labels:
    karpenter.sh/capacity-type: on-demand
    karpenter.sh/nodepool: general
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: ip-10-0-2-90
    kubernetes.io/os: linux
    node.kubernetes.io/instance-type: r6i.xlarge
    topology.kubernetes.io/region: eu-west-1
    topology.kubernetes.io/zone: eu-west-1b
status:
  capacity: {cpu: "4", memory: 30310Mi, pods: "58"}
  allocatable: {cpu: 3920m, memory: 29317Mi, pods: "58"}
  conditions: [{type: Ready, status: "True"}]
---
# The two web pods must stay in different zones.
apiVersion: v1
kind: Pod
metadata:
  name: web-7d4b9-k2x8p
  namespace: shop
  labels: {app: web, pod-template-hash: 7d4b9}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-7d4b9, controller: true}]
spec:
  nodeName: ip-10-0-1-14
  containers:
    - {name: web, image: example.com/web:1, resources: {requests: {cpu: "1", memory: 2Gi}}}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {matchLabels: {app: web}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-7d4b9-q5m7z
  namespace: shop
  labels: {app: web, pod-template-hash: 7d4b9}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-7d4b9, controller: true}]
spec:
  nodeName: ip-10-0-2-33
  containers:
    - {name: web, image: example.com/web:1, resources: {requests: {cpu: "1", memory: 2Gi}}}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {matchLabels: {app: web}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-58f6c-b9w4n
  namespace: shop
  labels: {app: checkout, pod-template-hash: 58f6c}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-58f6c, controller: true}]
spec:
  nodeName: ip-10-0-1-87
  containers:
    - {name: checkout, image: example.com/checkout:1, resources: {requests: {cpu: 1500m, memory: 3Gi}}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: search-6c8d5-t7r2v
  namespace: shop
  labels: {app: search, pod-template-hash: 6c8d5}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: search-6c8d5, controller: true}]
spec:
  nodeName: ip-10-0-2-33
  containers:
    - {name: search, image: example.com/search:1, resources: {requests: {cpu: 750m, memory: 4Gi}}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
# This Job is left to finish, which keeps its node.
apiVersion: v1
kind: Pod
metadata:
  name: sales-report-x4j6d
  namespace: analytics
  labels: {app: sales-report}
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: sales-report, controller: true}]
spec:
  nodeName: ip-10-0-2-90
  restartPolicy: Never
  containers:
    - {name: sales-report, image: example.com/sales-report:1, resources: {requests: {cpu: "3", memory: 24Gi}}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
# This pod waits for a GPU, which the NodePool does not allow.
apiVersion: v1
kind: Pod
metadata:
  name: recommender-9b7f4-h3c5s
  namespace: analytics
  labels: {app: recommender, pod-template-hash: 9b7f4}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: recommender-9b7f4, controller: true}]
spec:
  containers:
    - {name: recommender, image: example.com/recommender:1, resources: {limits: {nvidia.com/gpu: "1"}}}
status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}
