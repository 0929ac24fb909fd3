# member1 takes all that it has room for. The others share the rest by free capacity.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: overflow
spec:
  replicas: 3
  selector:
    matchLabels: {app: overflow}
  template:
    metadata:
      labels: {app: overflow}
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
  name: overflow
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: overflow}
  placement:
    clusterAffinities:
      - affinityName: own
        clusterNames: [member1]
        overflowAffinities:
          - affinityName: rented
            clusterNames: [member2, member3]
    replicaScheduling:
      replicaSchedulingType: Divided
      weightPreference:
        dynamicWeight: AvailableReplicas
