{{- if and .Values.token .Values.existingSecret }}
  {{- fail "set token or existingSecret, not both" }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "navarch-agent.metadata" . | nindent 2 }}
data:
  {{- with .Values.token }}
  token: {{ b64enc . }}
  {{- end }}
  {{- with .Values.hubCa }}
  ca.crt: {{ b64enc . }}
  {{- end }}
