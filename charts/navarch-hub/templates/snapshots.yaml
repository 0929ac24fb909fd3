{{- define "navarch-hub.snapshotJob" -}}
{{- $values := (include "navarch-hub.jobValues" . | fromYaml).snapshots -}}
{{ include "navarch-hub.job" (list . "snapshot" "pods" 3600) }}
        args:
          - chart
          - snapshot
          - --endpoints={{ include "navarch-hub.etcdUrls" . }}
          - --cacert=/etc/navarch/pki/etcd-ca.crt
          - --cert=/etc/navarch/pki/etcd-client.crt
          - --key=/etc/navarch/pki/etcd-client.key
          - --folder=/snapshots/
          - --keep={{ int $values.keep }}
          - --log-format={{ .Values.hub.logFormat }}
        volumeMounts:
          - {name: snapshots, mountPath: /snapshots}
          - {name: pki, mountPath: /etc/navarch/pki, readOnly: true}
          - {name: tmp, mountPath: /tmp}
    volumes:
      - name: snapshots
        persistentVolumeClaim: {claimName: {{ quote $values.claim }}}
      - {{ include "navarch-hub.pkiVolume" (list . (list "etcd-ca.crt") (list "etcd-client.crt" "etcd-client.key")) | nindent 8 | trim }}
      - name: tmp
        emptyDir: {medium: Memory, sizeLimit: 16Mi}
{{- end }}

{{- $values := (include "navarch-hub.jobValues" . | fromYaml).snapshots }}
{{- if $values.enabled }}
{{- if not $values.storage.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "navarch-hub.metadata" (list . "snapshots") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $values.storage.className | default .Values.etcd.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $values.storage.size }}}
---
{{- end }}
{{ include "navarch-hub.cronJob" (list . "snapshot" $values.schedule (include "navarch-hub.snapshotJob" .)) }}
{{- end }}
