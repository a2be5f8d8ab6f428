{{- /* It runs once the release is gone, so it brings its own account. A dry run has left nothing to clean. */}}
{{- if and .Values.cleanup.enabled (not .Values.dryRun) }}
{{- $name := printf "%s-cleanup" (include "tenon.fullname" .) }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{ include "tenon.cleanupAccount" (dict "root" . "name" $name "annotations" $hook) }}
---
apiVersion: batch/v1
kind: Job
{{ include "tenon.metadata" (dict "root" . "name" $name "annotations" (merge (dict "helm.sh/hook-weight" "1") $hook)) }}
spec:
  backoffLimit: 3
  {{- /* The replicas may still be shutting down, and have lost the right to give up their Lease. */}}
  template: {{- include "tenon.cleanupPod" (dict "root" . "name" $name "flag" "--wait=2m") | nindent 4 }}
{{- end }}
