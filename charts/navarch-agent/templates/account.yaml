apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "navarch-agent.metadata" . | nindent 2 }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "navarch-agent:{{ .Release.Namespace }}:{{ include "navarch-agent.name" . }}"
  labels:
    {{- include "navarch-agent.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - kind: ServiceAccount
    name: {{ include "navarch-agent.name" . | quote }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
