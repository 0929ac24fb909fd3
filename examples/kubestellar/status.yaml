# The hub's Deployment shows the least advanced cluster, and a CombinedStatus adds all of them up.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: collected
  labels: {example: collected}
spec:
  replicas: 1
  selector:
    matchLabels: {app: collected}
  template:
    metadata:
      labels: {app: collected}
    spec:
      containers:
        - {name: web, image: "nginx:1.27"}
---
apiVersion: control.kubestellar.io/v1alpha1
kind: StatusCollector
metadata:
  name: example-available
spec:
  filter: has(returned.status.availableReplicas)
  combinedFields:
    - {name: clusters, type: COUNT}
    - {name: available, type: SUM, subject: returned.status.availableReplicas}
---
apiVersion: control.kubestellar.io/v1alpha1
kind: BindingPolicy
metadata:
  name: example-collected
spec:
  clusterSelectors: [{}]
  downsync:
    - apiGroup: apps
      resources: [deployments]
      objectSelectors: [{matchLabels: {example: collected}}]
      wantMultiWECReportedState: true
      statusCollectors: [example-available]
