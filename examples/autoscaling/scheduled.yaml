# `reports` runs only in office hours. `shop` follows its load, and is given a higher minimum before the day's peak.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: scheduled}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: reports}
    - {apiVersion: apps/v1, kind: Deployment, name: shop}
  placement:
    replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Weighted}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reports}
spec:
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      containers:
        - {name: web, image: "nginx:1.27"}
---
apiVersion: autoscaling.karmada.io/v1alpha1
kind: CronFederatedHPA
metadata: {name: reports}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: reports}
  rules:
    - {name: morning, schedule: "30 7 * * MON-FRI", timeZone: Europe/Berlin, targetReplicas: 6}
    - {name: evening, schedule: "0 20 * * *", timeZone: Europe/Berlin, targetReplicas: 0}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: web
          image: nginx:1.27
          resources:
            requests: {cpu: 100m}
---
apiVersion: autoscaling.karmada.io/v1alpha1
kind: FederatedHPA
metadata: {name: shop}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  minReplicas: 2
  maxReplicas: 20
---
apiVersion: autoscaling.karmada.io/v1alpha1
kind: CronFederatedHPA
metadata: {name: shop}
spec:
  scaleTargetRef: {apiVersion: autoscaling.karmada.io/v1alpha1, kind: FederatedHPA, name: shop}
  rules:
    - {name: before-peak, schedule: "45 17 * * *", timeZone: America/New_York, targetMinReplicas: 10}
    - {name: after-peak, schedule: "0 22 * * *", timeZone: America/New_York, targetMinReplicas: 2}
