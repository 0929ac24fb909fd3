{{- $values := .Values.controllerManager }}
{{- $config := dict "kubeconfig" (include "navarch-hub.kubeconfig" (list . "controller-manager")) }}
{{- $housekeeping := list
  "bootstrap-signer-controller"
  "certificatesigningrequest-cleaner-controller"
  "certificatesigningrequest-signing-controller"
  "clusterrole-aggregation-controller"
  "garbage-collector-controller"
  "namespace-controller"
  "serviceaccount-token-controller"
  "token-cleaner-controller"
  "ttl-after-finished-controller"
}}
{{ include "navarch-hub.deployment" (list . "controller-manager" $values $config) }}
      containers:
        - name: kube-controller-manager
          {{- include "navarch-hub.container" (list $values.image $values list) | nindent 10 }}
          command: [kube-controller-manager]
          args:
            - --kubeconfig=/etc/navarch/config/kubeconfig
            - --authentication-kubeconfig=/etc/navarch/config/kubeconfig
            - --authorization-kubeconfig=/etc/navarch/config/kubeconfig
            - --secure-port=10257
            - --profiling=false
            # No workload controller: a Deployment on the hub is a template.
            - --controllers={{ join "," $housekeeping }}
            - --use-service-account-credentials=true
            - --root-ca-file=/etc/navarch/pki/ca.crt
            - --cluster-signing-cert-file=/etc/navarch/pki/ca.crt
            - --cluster-signing-key-file=/etc/navarch/pki/ca.key
            - --service-account-private-key-file=/etc/navarch/pki/service-accounts.key
            - --kube-api-qps=500
            - --kube-api-burst=1000
            # Streamed lists would hang on an older external etcd.
            - --feature-gates=WatchListClient=false
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 10257}
          {{- include "navarch-hub.probes" (list "HTTPS" "https" "/healthz" "/healthz") | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/navarch/config, readOnly: true}
            - {name: pki, mountPath: /etc/navarch/pki, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ include "navarch-hub.name" . }}-controller-manager}
        {{- $roots := list "ca.crt" "ca.key" "service-accounts.key" }}
        - {{ include "navarch-hub.pkiVolume" (list . $roots (list "controller-manager.crt" "controller-manager.key")) | nindent 10 | trim }}
