{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "penstock.name" . }}
  labels:
    {{- include "penstock.labels" . | nindent 4 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "penstock.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {{ merge (dict "port" "http") .Values.podMonitor.endpoint | toJson }}
{{- end }}
