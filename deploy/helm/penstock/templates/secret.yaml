{{- if not .Values.existingSecret }}
{{- $name := include "penstock.name" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "penstock.labels" . | nindent 4 }}
data:
  {{- range list "cluster-secret" "admin-token" "check-token" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 43 | b64enc) | quote }}
  {{- end }}
{{- end }}
