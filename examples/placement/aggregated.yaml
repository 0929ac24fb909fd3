# All four replicas go to one cluster, the one with the most room.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aggregated
spec:
  replicas: 4
  selector:
    matchLabels: {app: aggregated}
  template:
    metadata:
      labels: {app: aggregated}
    spec:
      containers:
        - name: web
          image: nginx:1.27
          resources:
            requests: {cpu: 100m}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: aggregated
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: aggregated}
  placement:
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Aggregated
