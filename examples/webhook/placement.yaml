# Divides the farm evenly, and takes its ConfigMap along.
apiVersion: v1
kind: ConfigMap
metadata:
  name: scenes
  namespace: default
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: render-farms
  namespace: default
spec:
  resourceSelectors:
    - {apiVersion: example.com/v1, kind: RenderFarm}
  propagateDeps: true
  placement:
    replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Weighted}
