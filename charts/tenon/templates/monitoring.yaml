{{- $monitor := .Values.serviceMonitor }}
{{- if $monitor.enabled }}
{{- $endpoint := merge (deepCopy ($monitor.endpointConfig | default dict)) (dict "port" "http-metrics" "path" "/metrics") }}
{{- range $field, $value := pick $monitor "relabelings" "metricRelabelings" }}
{{- if $value }}{{ $_ := set $endpoint $field $value }}{{ end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "tenon.metadata" (dict "root" . "labels" $monitor.additionalLabels) }}
spec:
  namespaceSelector: {matchNames: [{{ quote .Release.Namespace }}]}
  selector:
    matchLabels: {{- include "tenon.selector" . | nindent 6 }}
  {{- with $monitor.sampleLimit }}
  sampleLimit: {{ int . }}
  {{- end }}
  endpoints: {{- list $endpoint | toYaml | nindent 4 }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "tenon.metadata" (dict "root" . "labels" .Values.prometheusRule.additionalLabels) }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "tenon.metadata" (dict "root" . "suffix" "-grafana" "labels" .Values.dashboard.labels) }}
data:
  tenon.json: {{ .Files.Get "monitoring/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
