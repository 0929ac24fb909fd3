{{/*
Keys and certificates, in two Secrets. The roots are made once and never change. The certificates are issued from
them, and kept until they are due. The renewal job changes them between upgrades, and a rendering keeps its changes.

This leaves the result in $.pki, so that every template of one rendering sees the same random keys:
  roots, certificates   each Secret's data, in base64
  request, expires      what the certificates were issued for, and until when
  stamp                 changes whenever Helm issues certificates, so that pods read them again
  renewed               when the renewal job last replaced them, if it has
  rootsHash             which roots the CAs among the certificates come from
*/}}
{{- define "navarch-hub.pki" -}}
{{- if not (hasKey . "pki") -}}
  {{- $request := include "navarch-hub.request" . | fromYaml -}}
  {{- $_ := set . "pki" (dict "roots" dict "certificates" dict "stamp" $request) -}}
  {{- if not .Values.pki.existingSecrets.certificates -}}
    {{- include "navarch-hub.findRoots" . -}}
    {{- include "navarch-hub.findCertificates" (list . $request) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/*
The certificates that the values ask for. Helm can put no group into one, so rights go by user name: Kubernetes
binds the controller manager's, and the API server's policy file names the hub and the admin.
*/}}
{{- define "navarch-hub.request" -}}
{{- $service := printf "%s-apiserver" (include "navarch-hub.name" .) -}}
{{- $inside := list $service (printf "%s.%s" $service .Release.Namespace) (include "navarch-hub.host" (list . "apiserver")) -}}
{{- $outside := (include "navarch-hub.endpoint" . | urlParse).hostname -}}
{{- $loopback := list "localhost" "127.0.0.1" -}}
generation: {{ .Values.pki.generation }}
days: {{ .Values.pki.validityDays }}
certificates:
  apiserver:
    ca: ca
    user: kube-apiserver
    hosts: {{ concat $inside $loopback (list $outside) .Values.pki.extraHosts | uniq | toJson }}
  admin: {ca: ca, user: {{ quote .Values.pki.adminUser }}}
  hub: {ca: ca, user: "navarch:hub"}
  controller-manager: {ca: ca, user: "system:kube-controller-manager"}
  front-proxy-client: {ca: front-proxy-ca, user: front-proxy-client}
  etcd-client: {ca: etcd-ca, user: kube-apiserver}
  etcd:
    ca: etcd-ca
    user: etcd
    hosts: {{ concat (include "navarch-hub.etcdHosts" . | splitList " ") $loopback | toJson }}
{{- end }}

{{/* New roots would make all stored Secrets unreadable, so they are made only where there is provably no hub yet. */}}
{{- define "navarch-hub.findRoots" -}}
{{- $name := include "navarch-hub.rootsSecret" . -}}
{{- $found := lookup "v1" "Secret" .Release.Namespace $name -}}
{{- if $found -}}
  {{- $_ := set .pki "roots" ($found.data | default dict) -}}
  {{- range list "ca.crt" "ca.key" "etcd-ca.crt" "etcd-ca.key" "front-proxy-ca.crt" "front-proxy-ca.key" "service-accounts.key" "encryption.yaml" -}}
    {{- if not (get $.pki.roots .) }}{{ fail (printf "the Secret %s has no %s" $name .) }}{{ end -}}
  {{- end -}}
{{- else -}}
  {{- if not (lookup "v1" "ServiceAccount" .Release.Namespace "") -}}
    {{- fail "Helm is not connected to a cluster, so each rendering would replace the hub's keys. To preview, add --dry-run=server. For `helm template` or Argo CD, set both pki.existingSecrets (docs/guides/install.md)" -}}
  {{- else if or .Values.pki.existingSecrets.roots .Release.IsUpgrade (include "navarch-hub.etcdMembersNow" .) -}}
    {{- fail (printf "the Secret %s/%s is missing, and new keys could not read the hub's data. Restore it, or to start afresh, uninstall and delete etcd's volume claims" .Release.Namespace $name) -}}
  {{- end -}}
  {{- range list "ca" "etcd-ca" "front-proxy-ca" -}}
    {{- $ca := genCAWithKey (printf "navarch-%s" .) 3650 (genPrivateKey "ecdsa") -}}
    {{- include "navarch-hub.storePair" (list $.pki.roots . $ca) -}}
  {{- end -}}
  {{- $_ := set .pki.roots "service-accounts.key" (genPrivateKey "ecdsa" | b64enc) -}}
  {{- $_ := set .pki.roots "encryption.yaml" (include "navarch-hub.encryption" . | b64enc) -}}
{{- end -}}
{{- end }}

{{/* `identity` comes last, so it only reads: a snapshot of an unencrypted hub can be moved in. */}}
{{- define "navarch-hub.encryption" -}}
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - secretbox:
          keys:
            - {name: first, secret: {{ randBytes 32 | quote }}}
      - identity: {}
{{ end }}

{{/* Takes (list $ REQUEST). */}}
{{- define "navarch-hub.findCertificates" -}}
{{- $ := first . }}{{ $request := last . }}{{ $pki := $.pki -}}
{{- $found := lookup "v1" "Secret" $.Release.Namespace (include "navarch-hub.certificatesSecret" $) -}}
{{- $notes := dig "metadata" "annotations" dict $found -}}
{{- $cas := pick $pki.roots "ca.crt" "etcd-ca.crt" "front-proxy-ca.crt" -}}
{{- $_ := set $pki "request" (list $request $cas | toJson | sha256sum) -}}
{{- $_ := set $pki "rootsHash" (toJson $cas | sha256sum) -}}
{{- $due := now | dateModify (printf "%dh" (mul $request.days 8)) | include "navarch-hub.timestamp" -}}
{{- if and (eq (get $notes "navarch.io/request") $pki.request) (lt $due (get $notes "navarch.io/expires")) -}}
  {{- $_ := set $pki "certificates" (omit $found.data "ca.crt" "etcd-ca.crt" "front-proxy-ca.crt" "previous-ca.crt") -}}
  {{- $_ := set $pki "stamp" (get $notes "navarch.io/stamp") -}}
  {{- $_ := set $pki "renewed" (get $notes "navarch.io/renewed") -}}
  {{- $_ := set $pki "expires" (get $notes "navarch.io/expires") -}}
{{- else -}}
  {{- $_ := unset $pki "stamp" -}}
  {{- range $name, $wanted := $request.certificates -}}
    {{- $ca := buildCustomCert (get $pki.roots (print $wanted.ca ".crt")) (get $pki.roots (print $wanted.ca ".key")) -}}
    {{- $addresses := list }}{{ $names := list -}}
    {{- range $wanted.hosts -}}
      {{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end -}}
    {{- end -}}
    {{- $issued := genSignedCertWithKey $wanted.user $addresses $names (int $request.days) $ca (genPrivateKey "ecdsa") -}}
    {{- include "navarch-hub.storePair" (list $pki.certificates $name $issued) -}}
  {{- end -}}
  {{- $_ := set $pki "expires" (now | dateModify (printf "%dh" (mul $request.days 24)) | include "navarch-hub.timestamp") -}}
{{- end -}}
{{- $_ := set $pki "stamp" ($pki.stamp | default (get $pki.certificates "apiserver.crt" | sha256sum)) -}}
{{- if include "navarch-hub.ownsCas" $ -}}
  {{- if eq (get $notes "navarch.io/roots") $pki.rootsHash -}}
    {{- $cas = merge (pick ($found.data | default dict) "ca.crt" "etcd-ca.crt" "front-proxy-ca.crt" "previous-ca.crt") $cas -}}
  {{- end -}}
  {{- $_ := merge $pki.certificates $cas -}}
{{- end -}}
{{- end }}

{{/*
Not empty if the chart made the CAs. Pods then take the CAs' certificates from the Secret with the other certificates,
where the renewal job can replace them, since the roots are immutable.
*/}}
{{- define "navarch-hub.ownsCas" -}}
{{ if not .Values.pki.existingSecrets.roots }}true{{ end }}
{{- end }}

{{/* Takes (list DATA NAME CERTIFICATE). */}}
{{- define "navarch-hub.storePair" -}}
{{- $_ := set (first .) (print (index . 1) ".crt") (b64enc (last .).Cert) -}}
{{- $_ := set (first .) (print (index . 1) ".key") (b64enc (last .).Key) -}}
{{- end }}

{{/* These sort as text. */}}
{{- define "navarch-hub.timestamp" -}}
{{ dateInZone "2006-01-02T15:04:05Z" . "UTC" }}
{{- end }}

{{/* How many members the data on the host was made for. Empty if there is none. */}}
{{- define "navarch-hub.etcdMembersNow" -}}
{{- $claim := lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "data-%s-etcd-0" (include "navarch-hub.name" .)) -}}
{{- dig "metadata" "labels" "navarch.io/etcd-members" "" $claim -}}
{{- end }}
