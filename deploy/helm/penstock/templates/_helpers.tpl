{{/* Short enough for a suffix and for the StatefulSet's revision label. */}}
{{- define "penstock.name" -}}
{{- ternary .Release.Name (printf "%s-penstock" .Release.Name) (contains "penstock" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "penstock.secretName" -}}
{{- .Values.existingSecret | default (include "penstock.name" .) -}}
{{- end }}

{{- define "penstock.selector" -}}
app.kubernetes.io/name: penstock
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "penstock.labels" -}}
{{ include "penstock.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}
