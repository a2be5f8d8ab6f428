{{- /* It runs once the release is gone, so it brings its own account. A dry run has left nothing to clean. */}}
{{- if and .Values.cleanup.enabled (not .Values.dryRun) }}
{{- $name := printf "%s-cleanup" (include "tenon.fullname" .) }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := dict "root" . "name" $name "annotations" $hook }}
apiVersion: v1
kind: ServiceAccount
{{ include "tenon.metadata" $first }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tenon.metadata" (merge (dict "global" true) $first) }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims, nodepools], verbs: [get, list, patch]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims/status], verbs: [patch]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [get, list, patch]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses/status], verbs: [patch]}
  - {apiGroups: [tenon.sh], resources: [nodepoolstates], verbs: [get, list, patch]}
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    resourceNames: [tenon-placeholder]
    verbs: [get, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [tenon]
    verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "tenon.metadata" (merge (dict "global" true) $first) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects: [{kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}}]
{{- if (include "tenon.features" . | fromYaml).policies }}
{{ include "tenon.policy" (merge (dict "account" $name "rules" "tenon.podEdits") $first) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
{{ include "tenon.metadata" (dict "root" . "name" $name "annotations" (merge (dict "helm.sh/hook-weight" "1") $hook)) }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ printf "%s-cleanup" (include "tenon.name" .) | quote }}
        app.kubernetes.io/instance: {{ quote .Release.Name }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ quote $name }}
      {{- include "tenon.podSpec" . | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "tenon.container" . | nindent 10 }}
          # The replicas may still be shutting down, and have lost the right to give up their Lease.
          args: [cleanup, --wait=2m]
          {{- with .Values.cleanup.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
{{- end }}
