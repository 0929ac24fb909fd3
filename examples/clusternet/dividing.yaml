# Five replicas at 1:2 become 1 and 4.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: divided
  labels: {example: divided}
spec:
  replicas: 5
  selector:
    matchLabels: {app: divided}
  template:
    metadata:
      labels: {app: divided}
    spec:
      containers:
        - {name: web, image: "nginx:1.27"}
---
apiVersion: apps.clusternet.io/v1alpha1
kind: Subscription
metadata:
  name: divided
spec:
  feeds:
    - {apiVersion: apps/v1, kind: Deployment, name: divided}
  schedulingStrategy: Dividing
  dividingScheduling: {type: Static}
  subscribers:
    - clusterAffinity:
        matchLabels: {clusters.clusternet.io/cluster-name: member1}
      weight: 1
    - clusterAffinity:
        matchLabels: {clusters.clusternet.io/cluster-name: member2}
      weight: 2
