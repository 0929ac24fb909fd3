{{- $components := dict "hub" .Values.hub "apiserver" .Values.apiServer "controller-manager" .Values.controllerManager }}
{{- if not .Values.etcd.external.endpoints }}
  {{- $_ := set $components "etcd" .Values.etcd }}
{{- end }}
{{- range $component, $values := $components }}
{{- if gt (int $values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "navarch-hub.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "navarch-hub.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
