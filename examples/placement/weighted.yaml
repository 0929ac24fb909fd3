# Seven replicas at 2:1:1 become 3, 2 and 2.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weighted
spec:
  replicas: 7
  selector:
    matchLabels: {app: weighted}
  template:
    metadata:
      labels: {app: weighted}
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
  name: weighted
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: weighted}
  placement:
    replicaScheduling:
      replicaSchedulingType: Divided
      weightPreference:
        staticWeightList:
          - targetCluster: {clusterNames: [member1]}
            weight: 2
          - targetCluster: {clusterNames: [member2, member3]}
            weight: 1
