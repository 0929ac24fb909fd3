# Two teams send the same ConfigMap. member2 gets one copy, which names both policies.
apiVersion: v1
kind: ConfigMap
metadata:
  name: regions
  labels: {example: overlap}
  annotations: {control.kubestellar.io/expand-templates: "true"}
data:
  endpoint: https://{{ .clusterName }}.example.com
---
apiVersion: control.kubestellar.io/v1alpha1
kind: BindingPolicy
metadata:
  name: example-west
spec:
  clusterSelectors:
    - matchExpressions: [{key: name, operator: In, values: [member1, member2]}]
  downsync:
    - resources: [configmaps]
      objectSelectors: [{matchLabels: {example: overlap}}]
---
apiVersion: control.kubestellar.io/v1alpha1
kind: BindingPolicy
metadata:
  name: example-east
spec:
  clusterSelectors:
    - matchExpressions: [{key: name, operator: In, values: [member2, member3]}]
  downsync:
    - resources: [configmaps]
      objectSelectors: [{matchLabels: {example: overlap}}]
