{{- define "navarch-hub.name" -}}
{{- $name := .Values.fullnameOverride | default .Release.Name -}}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$" $name) -}}
  {{- fail (printf "Services cannot be named after %q: set fullnameOverride to at most 40 lower-case letters, digits and dashes" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* These three take (list $ COMPONENT). */}}
{{- define "navarch-hub.selector" -}}
app.kubernetes.io/name: navarch-hub
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "navarch-hub.labels" -}}
{{- $ := first . -}}
{{ include "navarch-hub.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{- define "navarch-hub.metadata" -}}
{{- $ := first . -}}
name: {{ include "navarch-hub.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "navarch-hub.labels" . | nindent 2 }}
{{- end }}

{{/* A Service's DNS name, which a pod's search path completes. Takes (list $ COMPONENT). */}}
{{- define "navarch-hub.host" -}}
{{ include "navarch-hub.name" (first .) }}-{{ last . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{/* The DNS names of the chart's etcd members, with spaces between. */}}
{{- define "navarch-hub.etcdHosts" -}}
{{- range until (int .Values.etcd.replicas) -}}
{{ if . }} {{ end }}{{ include "navarch-hub.name" $ }}-etcd-{{ . }}.{{ include "navarch-hub.host" (list $ "etcd") }}
{{- end -}}
{{- end }}

{{/* The client URLs of those members, with commas between. */}}
{{- define "navarch-hub.etcdUrls" -}}
{{- range $position, $host := include "navarch-hub.etcdHosts" . | splitList " " -}}
{{ if $position }},{{ end }}https://{{ $host }}:2379
{{- end -}}
{{- end }}

{{/* The hub's image, as JSON. */}}
{{- define "navarch-hub.image" -}}
{{- $_ := required "no image of Navarch is published: build one from the Dockerfile, and set image.repository" .Values.image.repository -}}
{{ merge (dict "tag" (.Values.image.tag | default .Chart.AppVersion)) .Values.image | toJson }}
{{- end }}

{{/* Without an endpoint, where `kubectl port-forward` puts the API server. */}}
{{- define "navarch-hub.endpoint" -}}
{{ .Values.externalEndpoint | default "https://127.0.0.1:6443" | trimSuffix "/" }}
{{- end }}

{{- define "navarch-hub.rootsSecret" -}}
{{ .Values.pki.existingSecrets.roots | default (printf "%s-roots" (include "navarch-hub.name" .)) }}
{{- end }}

{{- define "navarch-hub.certificatesSecret" -}}
{{ .Values.pki.existingSecrets.certificates | default (printf "%s-certificates" (include "navarch-hub.name" .)) }}
{{- end }}
