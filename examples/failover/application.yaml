# Runs on one cluster, and moves to another after two minutes of bad health.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: roaming
spec:
  replicas: 2
  selector:
    matchLabels: {app: roaming}
  template:
    metadata:
      labels: {app: roaming}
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
  name: roaming
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: roaming}
  propagateDeps: true
  failover:
    application:
      decisionConditions:
        tolerationSeconds: 120
      purgeMode: Gracefully
  placement:
    spreadConstraints:
      - {spreadByField: cluster, minGroups: 1, maxGroups: 1}
