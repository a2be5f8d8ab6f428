# A service that is not deployed yet: tenon plan examples/cluster.yaml --add examples/new-service.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: reviews, namespace: shop}
spec:
  replicas: 4
  selector: {matchLabels: {app: reviews}}
  template:
    metadata: {labels: {app: reviews}}
    spec:
      containers:
        - {name: reviews, image: example.com/reviews:1, resources: {requests: {cpu: "1", memory: 2Gi}}}
