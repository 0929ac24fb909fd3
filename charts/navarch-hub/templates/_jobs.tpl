{{/*
The values of the snapshot and renewal jobs, as YAML. The defaults of values.yaml are repeated here, because
`helm upgrade --reuse-values` from a chart without these jobs does not read that file.
*/}}
{{- define "navarch-hub.jobValues" -}}
{{- $storage := dict "size" "20Gi" "className" "" "existingClaim" "" -}}
{{- $snapshots := dict "enabled" true "schedule" "17 */6 * * *" "keep" 16 "maxAgeHours" 13 "storage" $storage -}}
{{- $snapshots = mergeOverwrite $snapshots (.Values.etcd.snapshots | default dict) -}}
{{- $_ := set $snapshots "enabled" (and $snapshots.enabled (not .Values.etcd.external.endpoints)) -}}
{{- $_ := set $snapshots "claim" ($snapshots.storage.existingClaim | default (printf "%s-snapshots" (include "navarch-hub.name" .))) -}}
{{- $pods := dict "resources" (dict "requests" (dict "cpu" "50m" "memory" "128Mi")) -}}
{{- $pods = mergeOverwrite $pods (.Values.jobs | default dict) (pick .Values.hub "nodeSelector" "tolerations") -}}
{{- $renewal := mergeOverwrite (dict "enabled" true) (.Values.pki.renewal | default dict) -}}
{{ dict "snapshots" $snapshots "renewal" $renewal "pods" $pods | toYaml }}
{{- end }}

{{/* A Job's spec, up to and with its container's `command`. Takes (list $ COMPONENT ACCOUNT DEADLINE-SECONDS). */}}
{{- define "navarch-hub.job" -}}
{{- $ := first . }}{{ $component := index . 1 }}{{ $account := index . 2 -}}
{{- $values := (include "navarch-hub.jobValues" $ | fromYaml).pods -}}
backoffLimit: 2
# A pod that cannot start fails its Job, and does not hold back the next one.
activeDeadlineSeconds: {{ index . 3 }}
template:
  metadata:
    labels:
      {{- include "navarch-hub.labels" (list $ $component) | nindent 6 }}
    {{- with $values.podAnnotations }}
    annotations: {{ toJson . }}
    {{- end }}
  spec:
    restartPolicy: Never
    serviceAccountName: {{ include "navarch-hub.name" $ }}-{{ $account }}
    automountServiceAccountToken: {{ ne $account "pods" }}
    {{- include "navarch-hub.podSettings" (list $ $values) | nindent 4 }}
    {{- with $.Values.hub.affinity.nodeAffinity }}
    affinity: {nodeAffinity: {{ toJson . }}}
    {{- end }}
    containers:
      - name: {{ $component }}
        {{- include "navarch-hub.container" (list (include "navarch-hub.image" $ | fromJson) $values list) | nindent 8 }}
        command: [navarch]
{{- end }}

{{/*
A CronJob, and a Job that runs it once now. Takes (list $ COMPONENT SCHEDULE JOB-SPEC).
Until a pod uses it, a claim may stay Pending, and `helm --wait` would wait for the schedule. So would `navarch doctor`.
A Job's spec cannot change, so its name has a hash of it.
*/}}
{{- define "navarch-hub.cronJob" -}}
{{- $ := first . }}{{ $which := slice . 0 2 }}{{ $spec := index . 3 -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "navarch-hub.metadata" $which | nindent 2 }}
spec:
  schedule: {{ index . 2 | quote }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 2
  jobTemplate:
    metadata:
      labels:
        {{- include "navarch-hub.labels" $which | nindent 8 }}
    spec:
      {{- $spec | nindent 6 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "navarch-hub.name" $ }}-{{ index . 1 }}-{{ sha256sum $spec | trunc 10 }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "navarch-hub.labels" $which | nindent 4 }}
spec:
  {{- $spec | nindent 2 }}
{{- end }}
