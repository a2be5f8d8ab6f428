apiVersion: v2
name: tenon
description: A Kubernetes node autoscaler that plans the whole cluster at once, and replaces Karpenter in place
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [autoscaler, karpenter, nodes, consolidation]
