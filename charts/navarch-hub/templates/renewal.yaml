{{/* Takes (list $ WHETHER-TO-REPORT). */}}
{{- define "navarch-hub.renewalJob" -}}
{{- $reports := last . }}{{ with first . -}}
{{- $name := include "navarch-hub.name" . -}}
{{- $values := include "navarch-hub.jobValues" . | fromYaml -}}
{{- $external := .Values.etcd.external -}}
{{ include "navarch-hub.job" (list . "renewal" "renewal" 1200) }}
        args:
          - chart
          - renew
          - --secret={{ include "navarch-hub.certificatesSecret" . }}
          - --admin-secret={{ $name }}-admin
          - --roots=/etc/navarch/pki/
          - --validity-days={{ int .Values.pki.validityDays }}
          {{- if $reports }}
          - --hub=https://{{ include "navarch-hub.host" (list . "apiserver") }}:{{ .Values.apiServer.service.port }}
          {{- end }}
          - --deployments={{ $name }}-apiserver,{{ $name }}-controller-manager,{{ $name }}-hub
          {{- if not $external.endpoints }}
          - --stateful-sets={{ $name }}-etcd
          {{- end }}
          {{- if include "navarch-hub.ownsCas" . }}
          - --renew-cas
          {{- end }}
          {{- if not $values.renewal.enabled }}
          - --report-only
          {{- end }}
          {{- if $values.snapshots.enabled }}
          - --snapshot-jobs=app.kubernetes.io/name=navarch-hub,app.kubernetes.io/instance={{ .Release.Name }},app.kubernetes.io/component=snapshot
          - --snapshot-max-age-hours={{ int $values.snapshots.maxAgeHours }}
          {{- end }}
          - --log-format={{ .Values.hub.logFormat }}
        volumeMounts:
          - {name: pki, mountPath: /etc/navarch/pki, readOnly: true}
          - {name: tmp, mountPath: /tmp}
    volumes:
      - name: pki
        projected:
          defaultMode: 288  # 0440
          sources:
            - secret:
                name: {{ include "navarch-hub.rootsSecret" . | quote }}
                # Roots that come with certificates of your own need not have every key.
                optional: true
                items:
                  {{- range list "ca" "etcd-ca" "front-proxy-ca" }}
                  - {key: {{ . }}.crt, path: {{ . }}.crt}
                  {{- if $values.renewal.enabled }}
                  - {key: {{ . }}.key, path: {{ . }}.key}
                  {{- end }}
                  {{- end }}
            {{- if $external.endpoints }}
            - secret:
                name: {{ quote $external.secretName }}
                items:
                  - {key: ca.crt, path: external-etcd-ca.crt}
                  - {key: tls.crt, path: external-etcd-client.crt}
            {{- end }}
            {{- if .Values.oidc.ca }}
            - configMap:
                name: {{ $name }}-apiserver
                items:
                  - {key: oidc-ca.crt, path: oidc-ca.crt}
            {{- end }}
      - name: tmp
        emptyDir: {medium: Memory, sizeLimit: 16Mi}
{{- end }}
{{- end }}

{{- $name := include "navarch-hub.name" . }}
{{- $which := list . "renewal" }}
{{- $values := include "navarch-hub.jobValues" . | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "navarch-hub.metadata" $which | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "navarch-hub.metadata" $which | nindent 2 }}
rules:
  {{- if $values.renewal.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "navarch-hub.certificatesSecret" . | quote }}, {{ $name }}-admin]
    verbs: [get, patch]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [{{ $name }}-apiserver, {{ $name }}-controller-manager, {{ $name }}-hub]
    verbs: [get, patch]
  {{- if not .Values.etcd.external.endpoints }}
  - apiGroups: [apps]
    resources: [statefulsets]
    resourceNames: [{{ $name }}-etcd]
    verbs: [get, patch]
  {{- end }}
  {{- else }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "navarch-hub.certificatesSecret" . | quote }}]
    verbs: [get]
  {{- end }}
  {{- if $values.snapshots.enabled }}
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "navarch-hub.metadata" $which | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-renewal}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-renewal, namespace: {{ quote .Release.Namespace }}}
---
{{ include "navarch-hub.cronJob" (list . "renewal" "*/15 * * * *" (include "navarch-hub.renewalJob" (list . true))) }}
{{- if and $values.renewal.enabled (not .Values.pki.existingSecrets.certificates) }}
---
# A rollback brings back the certificates of an old revision, which may have expired since.
# This Job does not report, so that a hub that is down cannot fail the rollback.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "navarch-hub.metadata" (list . "rollback") | nindent 2 }}
  annotations:
    helm.sh/hook: post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "navarch-hub.renewalJob" (list . false) | nindent 2 }}
{{- end }}
