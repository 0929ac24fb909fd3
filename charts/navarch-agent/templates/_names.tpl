{{- define "navarch-agent.name" -}}
{{ .Values.fullnameOverride | default .Release.Name }}
{{- end }}

{{- define "navarch-agent.selector" -}}
app.kubernetes.io/name: navarch-agent
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "navarch-agent.labels" -}}
{{ include "navarch-agent.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "navarch-agent.metadata" -}}
name: {{ include "navarch-agent.name" . | quote }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "navarch-agent.labels" . | nindent 2 }}
{{- end }}
