# What the cluster of cluster.yaml pays other than the list price. See docs/prices.md.
apiVersion: tenon.sh/v1alpha1
kind: PriceAgreement
metadata: {name: acme}
spec:
  discounts:
  - discount: 7%
    requirements: [{key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}]
  reservedInstances:
  - {instanceType: m6i.xlarge, count: 2}
---
# An agent that is licensed by the node.
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: licence}
spec:
  requirements: []
  priceAdjustment: "+0.02"
