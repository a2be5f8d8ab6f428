apiVersion: v1
kind: Service
{{ include "tenon.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  selector: {{- include "tenon.selector" . | nindent 4 }}
  ports:
    - {name: http-metrics, port: {{ .Values.controller.metrics.port }}, targetPort: http-metrics, protocol: TCP}
{{- if (include "tenon.features" . | fromYaml).steering }}
---
apiVersion: v1
kind: Service
{{ include "tenon.metadata" (dict "root" . "suffix" "-webhook") }}
spec:
  # Only the leader knows where a pod should go. It labels its own pod.
  selector: {{- include "tenon.selector" . | nindent 4 }}
    tenon.sh/leader: "true"
  ports:
    - {name: https-webhook, port: {{ .Values.webhook.port }}, targetPort: {{ .Values.webhook.port }}, protocol: TCP}
---
# Tenon makes and rotates the webhook's certificates and keeps them here, so the chart's output holds nothing random.
apiVersion: v1
kind: Secret
{{ include "tenon.metadata" (dict "root" . "suffix" "-webhook") }}
type: Opaque
{{- end }}
