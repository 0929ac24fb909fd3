{{- if .Values.networkPolicy.enabled }}
{{- $guarded := dict "hub" (list "gateway") }}
{{- if not .Values.etcd.external.endpoints }}
  {{- $_ := set $guarded "etcd" (list "client" "peer") }}
{{- end }}
{{- range $component, $ports := $guarded }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "navarch-hub.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "navarch-hub.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: metrics
    - ports:
        {{- range $ports }}
        - port: {{ . }}
        {{- end }}
      from:
        {{- range list "apiserver" $component }}
        - podSelector:
            matchLabels:
              {{- include "navarch-hub.selector" (list $ .) | nindent 14 }}
        {{- end }}
    {{- if and (eq $component "etcd") (include "navarch-hub.jobValues" $ | fromYaml).snapshots.enabled }}
    - ports:
        - port: client
      from:
        - podSelector:
            matchLabels:
              {{- include "navarch-hub.selector" (list $ "snapshot") | nindent 14 }}
    {{- end }}
{{- end }}
{{- end }}
