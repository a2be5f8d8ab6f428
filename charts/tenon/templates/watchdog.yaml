{{- /* Beside Karpenter the cluster goes on without Tenon, so nobody may notice that its taints and gates are left. */}}
{{- if and (eq .Values.provider "karpenter") .Values.cleanup.enabled (not .Values.dryRun) }}
{{- /* A CronJob's name has at most 52 characters. */}}
{{- $own := dict "root" . "name" (printf "%s-watchdog" (include "tenon.fullname" . | trunc 43 | trimSuffix "-")) }}
{{ include "tenon.cleanupAccount" $own }}
---
apiVersion: batch/v1
kind: CronJob
{{ include "tenon.metadata" $own }}
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 900
      template: {{- include "tenon.cleanupPod" (merge (dict "flag" "--if-abandoned=1m") $own) | nindent 8 }}
{{- end }}
