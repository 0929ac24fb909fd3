{{/*
What every pod template starts with, up to its containers. Takes (list $ COMPONENT VALUES CONFIG).
A pod is replaced when its certificates or its CONFIG change.
*/}}
{{- define "navarch-hub.pod" -}}
{{- $ := index . 0 }}{{ $component := index . 1 }}{{ $values := index . 2 -}}
{{- $selector := include "navarch-hub.selector" (list $ $component) -}}
{{- include "navarch-hub.pki" $ -}}
metadata:
  labels:
    {{- include "navarch-hub.labels" (list $ $component) | nindent 4 }}
  annotations:
    navarch.io/inputs: {{ list $.pki.stamp (index . 3) | toJson | sha256sum | quote }}
    {{- with $values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # Nothing here talks to the host's API server.
  serviceAccountName: {{ include "navarch-hub.name" $ }}-pods
  automountServiceAccountToken: false
  {{- include "navarch-hub.podSettings" (list $ $values) | nindent 2 }}
  affinity:
    {{- with $values.affinity }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        {{- range $topology, $weight := dict "kubernetes.io/hostname" 100 "topology.kubernetes.io/zone" 50 }}
        - weight: {{ $weight }}
          podAffinityTerm:
            topologyKey: {{ $topology }}
            labelSelector:
              matchLabels:
                {{- $selector | nindent 16 }}
        {{- end }}
    {{- end }}
{{- end }}

{{/* What the spec of every pod has, also that of a job. Takes (list $ VALUES). */}}
{{- define "navarch-hub.podSettings" -}}
{{- $ := first . }}{{ $values := last . -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- with $.Values.runAs }}
  runAsUser: {{ int . }}
  runAsGroup: {{ int . }}
  fsGroup: {{ int . }}
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
{{- with $.Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with $.Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with $values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with $values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* What every container has. Takes (list IMAGE VALUES CAPABILITIES), and ends inside `env`. */}}
{{- define "navarch-hub.container" -}}
{{- $image := index . 0 }}{{ $values := index . 1 -}}
image: "{{ $image.repository }}:{{ $image.tag }}{{ with $image.digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{ toJson $values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    {{- with index . 2 }}
    add: {{ toJson . }}
    {{- end }}
env:
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  {{- with $values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* Free text as an argument. A kubelet would expand $(NAME) in it, and reads $$ as one dollar. */}}
{{- define "navarch-hub.argument" -}}
{{ replace "$" "$$" . | quote }}
{{- end }}

{{/* Takes (list SCHEME PORT LIVE READY). A restart cures little, so liveness waits long. */}}
{{- define "navarch-hub.probes" -}}
{{- $where := printf "scheme: %s, port: %s" (index . 0) (index . 1) -}}
startupProbe:
  httpGet: { {{- $where }}, path: {{ index . 2 | quote }}}
  periodSeconds: 2
  timeoutSeconds: 10
  failureThreshold: 150
livenessProbe:
  httpGet: { {{- $where }}, path: {{ index . 2 | quote }}}
  timeoutSeconds: 10
  failureThreshold: 8
readinessProbe:
  httpGet: { {{- $where }}, path: {{ index . 3 | quote }}}
  periodSeconds: 2
  timeoutSeconds: 5
{{- end }}

{{/* The volume `pki`, with only these keys. Takes (list $ KEYS-OF-THE-ROOTS KEYS-OF-THE-CERTIFICATES). */}}
{{- define "navarch-hub.pkiVolume" -}}
{{- $ := first . }}{{ $roots := index . 1 }}{{ $certificates := index . 2 -}}
{{- if include "navarch-hub.ownsCas" $ -}}
  {{- range $roots -}}
    {{- if hasSuffix ".crt" . }}{{ $roots = without $roots . }}{{ $certificates = append $certificates . }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- $keys := list $roots $certificates -}}
name: pki
projected:
  defaultMode: 288  # 0440
  sources:
    {{- range $position, $secret := list (include "navarch-hub.rootsSecret" $) (include "navarch-hub.certificatesSecret" $) }}
    {{- /* A source with no items would mount every key. */}}
    {{- with index $keys $position }}
    - secret:
        name: {{ quote $secret }}
        items:
          {{- range . }}
          - {key: {{ . }}, path: {{ . }}}
          {{- end }}
    {{- end }}
    {{- end }}
{{- end }}

{{/* How a component reaches the API server. Takes (list $ CERTIFICATE). */}}
{{- define "navarch-hub.kubeconfig" -}}
{{- $ := first . -}}
apiVersion: v1
kind: Config
current-context: hub
contexts:
  - {name: hub, context: {cluster: hub, user: hub}}
clusters:
  - name: hub
    cluster:
      server: https://{{ include "navarch-hub.host" (list $ "apiserver") }}:{{ $.Values.apiServer.service.port }}
      certificate-authority: /etc/navarch/pki/ca.crt
users:
  - name: hub
    user:
      client-certificate: /etc/navarch/pki/{{ last . }}.crt
      client-key: /etc/navarch/pki/{{ last . }}.key
{{- end }}

{{/* A component's ConfigMap, and its Deployment up to the containers. Takes what navarch-hub.pod does. */}}
{{- define "navarch-hub.deployment" -}}
{{- $which := slice . 0 2 -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "navarch-hub.metadata" $which | nindent 2 }}
data:
  {{- toYaml (index . 3) | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "navarch-hub.metadata" $which | nindent 2 }}
spec:
  replicas: {{ (index . 2).replicas }}
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "navarch-hub.selector" $which | nindent 6 }}
  template:
    {{- include "navarch-hub.pod" . | nindent 4 }}
{{- end }}
