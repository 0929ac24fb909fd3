# member2 pulls every image from a mirror, and member3 runs an ARM build with one more argument.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
spec:
  replicas: 1
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      initContainers:
        - name: migrate
          image: shop/migrate:1.4
      containers:
        - name: web
          image: shop/storefront:1.4
          args: [--port=8080]
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata:
  name: storefront
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: storefront}
  overrideRules:
    - targetCluster:
        clusterNames: [member2]
      overriders:
        imageOverrider:
          - {component: Registry, operator: replace, value: mirror.example.com}
        labelsOverrider:
          - operator: add
            value: {images: mirrored}
    - targetCluster:
        clusterNames: [member3]
      overriders:
        imageOverrider:
          - {component: Tag, operator: add, value: -arm64}
        argsOverrider:
          - {containerName: web, operator: add, value: [--workers=2]}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: storefront
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: storefront}
  dependentOverrides: [storefront]
  placement:
    clusterAffinity:
      clusterNames: [member1, member2, member3]
