# Every copy logs at level warn, except member2's: a Localization beats any Globalization.
apiVersion: v1
kind: Namespace
metadata:
  name: example-patches
  labels: {clusters.clusternet.io/cluster-name: member2}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: logging, namespace: example-patches}
data:
  settings.yaml: |
    level: info
---
apiVersion: apps.clusternet.io/v1alpha1
kind: Globalization
metadata: {name: example-quiet}
spec:
  feed: {apiVersion: v1, kind: ConfigMap, name: logging, namespace: example-patches}
  overridePolicy: ApplyNow
  priority: 900
  overrides:
    - {type: FieldMergePatch, fieldPath: /data/settings.yaml, fieldFormat: YAML, value: "level: warn"}
---
apiVersion: apps.clusternet.io/v1alpha1
kind: Localization
metadata: {name: verbose, namespace: example-patches}
spec:
  feed: {apiVersion: v1, kind: ConfigMap, name: logging, namespace: example-patches}
  overridePolicy: ApplyNow
  overrides:
    - type: FieldJSONPatch
      fieldPath: /data/settings.yaml
      fieldFormat: YAML
      value: '[{"op": "replace", "path": "/level", "value": "debug"}]'
---
apiVersion: apps.clusternet.io/v1alpha1
kind: Subscription
metadata: {name: logging, namespace: example-patches}
spec:
  feeds:
    - {apiVersion: v1, kind: ConfigMap, name: logging}
  subscribers:
    - clusterAffinity: {}
