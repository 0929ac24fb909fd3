# member2 gets its own database address inside an embedded file, and one key more.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  app.yaml: |
    database:
      host: db.example.com
      pool: 10
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata:
  name: settings
spec:
  resourceSelectors:
    - {apiVersion: v1, kind: ConfigMap, name: settings}
  overrideRules:
    - targetCluster:
        clusterNames: [member2]
      overriders:
        fieldOverrider:
          - fieldPath: /data/app.yaml
            yaml:
              - {subPath: /database/host, operator: replace, value: db.eu.example.com}
        plaintext:
          - {path: /data/region, operator: add, value: eu}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: settings
spec:
  resourceSelectors:
    - {apiVersion: v1, kind: ConfigMap, name: settings}
  dependentOverrides: [settings]
  placement:
    clusterAffinity:
      clusterNames: [member1, member2]
