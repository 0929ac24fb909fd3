# Runs on member1, and moves to member2 once member1 has had the outage taint for a minute.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: standby
spec:
  replicas: 2
  selector:
    matchLabels: {app: standby}
  template:
    metadata:
      labels: {app: standby}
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
  name: standby
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: standby}
  placement:
    clusterAffinities:
      - {affinityName: primary, clusterNames: [member1]}
      - {affinityName: backup, clusterNames: [member2]}
    clusterTolerations:
      - {key: example.com/outage, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
