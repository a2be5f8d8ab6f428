# Two pools in Karpenter's older APIs, for `tenon convert` and `tenon check`.
apiVersion: karpenter.sh/v1alpha5
kind: Provisioner
metadata:
  name: batch
spec:
  providerRef:
    name: default
  requirements:
    - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
    - {key: karpenter.k8s.aws/instance-family, operator: In, values: [c6i, m6i, r6]}
  kubeletConfiguration:
    maxPods: 60
  limits:
    resources: {cpu: 500}
  ttlSecondsAfterEmpty: 60
---
apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata:
  name: web
spec:
  template:
    spec:
      nodeClassRef:
        name: default
      requirements:
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m]}
  disruption:
    consolidationPolicy: WhenUnderutilized
    budgets:
      - nodes: 10%
      - {nodes: "0", schedule: "@hourly", duration: 5m}
---
apiVersion: karpenter.k8s.aws/v1alpha1
kind: AWSNodeTemplate
metadata:
  name: default
spec:
  amiFamily: Bottlerocket
  instanceProfile: shop-nodes
  subnetSelector:
    karpenter.sh/discovery: shop
  securityGroupSelector:
    karpenter.sh/discovery: shop
