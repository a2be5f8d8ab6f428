# A shop at midnight. Its services run on demand, and its queue workers on spot.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: services}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [c6a, c6i, m6a, m6i, r6a, r6i]}
        - {key: karpenter.k8s.aws/instance-size, operator: In, values: [xlarge, 2xlarge, 4xlarge]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1b, us-east-1c]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: workers}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: [{key: workers, effect: NoSchedule}]
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [c6a, c6i, m6a, m6i, r6a, r6i]}
        - {key: karpenter.k8s.aws/instance-size, operator: In, values: [xlarge, 2xlarge, 4xlarge]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1b, us-east-1c]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: kube-system}
spec:
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 150m, memory: 256Mi}}}]
      tolerations: [{operator: Exists}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 1500m, memory: 3Gi}}}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: shop}
spec:
  replicas: 6
  template:
    metadata: {labels: {app: search}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 3, memory: 4Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: checkout}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 750m, memory: 2Gi}}}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: checkout}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: catalog, namespace: shop}
spec:
  replicas: 6
  template:
    metadata: {labels: {app: catalog}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 500m, memory: 1536Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache, namespace: shop}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: cache}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 500m, memory: 10Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: thumbnails, namespace: shop}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: thumbnails}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 1500m, memory: 3Gi}}}]
      nodeSelector: {karpenter.sh/nodepool: workers}
      tolerations: [{key: workers, operator: Exists}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: checkout, namespace: shop}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: checkout}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report, namespace: shop}
spec:
  schedule: 0 3 * * *
  jobTemplate:
    spec:
      parallelism: 4
      template:
        metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}
        spec:
          containers: [{name: main, resources: {requests: {cpu: 3, memory: 12Gi}}}]
