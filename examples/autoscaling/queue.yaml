# One worker for each 30 messages of a queue that every cluster sees. One member with an adapter for
# external.metrics.k8s.io is enough. On the local fleet, this gives member1 the metric:
#
#   kubectl --kubeconfig member1.kubeconfig annotate namespace default \
#     'simulated.navarch.io/external-metrics=queue_length{queue=orders}=200'
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, infinity]
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: worker
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: worker}
  placement:
    replicaScheduling: {replicaSchedulingType: Divided}
---
apiVersion: autoscaling.karmada.io/v1alpha1
kind: FederatedHPA
metadata:
  name: worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  minReplicas: 3
  maxReplicas: 20
  metrics:
    - type: External
      external:
        metric:
          name: queue_length
          selector:
            matchLabels: {queue: orders}
        target: {type: AverageValue, averageValue: 30}
  behavior:
    scaleUp:
      tolerance: 0.05
    scaleDown:
      stabilizationWindowSeconds: 60
      policies:
        - {type: Pods, value: 2, periodSeconds: 60}
