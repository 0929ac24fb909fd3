apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "navarch-hub.metadata" (list . "pods") | nindent 2 }}
automountServiceAccountToken: false
