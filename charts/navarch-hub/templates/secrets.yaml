{{- include "navarch-hub.pki" . }}
{{- if not .Values.pki.existingSecrets.roots }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "navarch-hub.metadata" (list . "roots") | nindent 2 }}
  annotations:
    navarch.io/format: "1"
    helm.sh/resource-policy: keep
immutable: true
data:
  {{- toYaml .pki.roots | nindent 2 }}
{{- end }}
{{- if not .Values.pki.existingSecrets.certificates }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "navarch-hub.metadata" (list . "certificates") | nindent 2 }}
  annotations:
    navarch.io/format: "1"
    navarch.io/request: {{ quote .pki.request }}
    navarch.io/expires: {{ quote .pki.expires }}
    navarch.io/stamp: {{ quote .pki.stamp }}
    navarch.io/roots: {{ quote .pki.rootsHash }}
    {{- with .pki.renewed }}
    navarch.io/renewed: {{ quote . }}
    {{- end }}
    # Or Flux would undo a renewal.
    helm.toolkit.fluxcd.io/driftDetection: disabled
    # Or naming it in pki.existingSecrets would delete it.
    helm.sh/resource-policy: keep
data:
  {{- toYaml .pki.certificates | nindent 2 }}
---
{{- $name := include "navarch-hub.name" . }}
{{- $cluster := dict "server" (include "navarch-hub.endpoint" .) "certificate-authority-data" (get .pki.certificates "ca.crt" | default (get .pki.roots "ca.crt")) }}
{{- $user := dict "client-certificate-data" (get .pki.certificates "admin.crt") "client-key-data" (get .pki.certificates "admin.key") }}
{{- $kubeconfig := dict
  "apiVersion" "v1"
  "kind" "Config"
  "clusters" (list (dict "name" $name "cluster" $cluster))
  "users" (list (dict "name" $name "user" $user))
  "contexts" (list (dict "name" $name "context" (dict "cluster" $name "user" $name)))
  "current-context" $name
}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "navarch-hub.metadata" (list . "admin") | nindent 2 }}
  annotations:
    helm.toolkit.fluxcd.io/driftDetection: disabled
data:
  kubeconfig: {{ toYaml $kubeconfig | printf "%s\n" | b64enc }}
{{- end }}
