{{- $values := .Values.etcd }}
{{- if not $values.external.endpoints }}
{{- $which := list . "etcd" }}
{{- $members := include "navarch-hub.etcdMembersNow" . }}
{{- if and $members (ne $members (toString $values.replicas)) }}
  {{- fail (printf "etcd's data is of a cluster of %s, so etcd.replicas cannot be %v. To resize it, restore a snapshot into new volumes" $members $values.replicas) }}
{{- end }}
{{- $peers := list }}
{{- range include "navarch-hub.etcdHosts" . | splitList " " }}
  {{- $peers = append $peers (printf "%s=https://%s:2380" (splitList "." . | first) .) }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "navarch-hub.metadata" $which | nindent 2 }}
spec:
  clusterIP: None
  # Members must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "navarch-hub.selector" $which | nindent 4 }}
  ports:
    - {name: client, port: 2379, targetPort: client}
    - {name: peer, port: 2380, targetPort: peer}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "navarch-hub.metadata" $which | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  serviceName: {{ include "navarch-hub.name" . }}-etcd
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      {{- include "navarch-hub.selector" $which | nindent 6 }}
  template:
    {{- include "navarch-hub.pod" (list . "etcd" $values dict) | nindent 4 }}
      containers:
        - name: etcd
          {{- include "navarch-hub.container" (list $values.image $values list) | nindent 10 }}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            # A variable, because a newer etcd ignores one that it does not know, but not a flag.
            - {name: ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL, value: 5s}
          command: [etcd]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --quota-backend-bytes={{ mul $values.quotaGiB 1073741824 }}
            - --snapshot-count=10000
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=https://$(POD_NAME).{{ include "navarch-hub.host" $which }}:2379
            - --initial-advertise-peer-urls=https://$(POD_NAME).{{ include "navarch-hub.host" $which }}:2380
            - --initial-cluster={{ join "," $peers }}
            {{- range list "" "peer-" }}
            - --{{ . }}client-cert-auth=true
            - --{{ . }}trusted-ca-file=/etc/navarch/pki/etcd-ca.crt
            - --{{ . }}cert-file=/etc/navarch/pki/etcd.crt
            - --{{ . }}key-file=/etc/navarch/pki/etcd.key
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          {{- include "navarch-hub.probes" (list "HTTP" "metrics" "/health?exclude=NOSPACE&serializable=true" "/health?exclude=NOSPACE") | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: pki, mountPath: /etc/navarch/pki, readOnly: true}
      volumes:
        - {{ include "navarch-hub.pkiVolume" (list . (list "etcd-ca.crt") (list "etcd.crt" "etcd.key")) | nindent 10 | trim }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
        labels:
          # This template cannot change, so the host refuses a resize that would split the cluster in two.
          navarch.io/etcd-members: {{ quote $values.replicas }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $values.storage.size }}}
{{- end }}
