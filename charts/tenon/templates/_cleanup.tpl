{{/* An account for `tenon cleanup`, with its rights. Takes root, name and perhaps annotations. */}}
{{- define "tenon.cleanupAccount" -}}
apiVersion: v1
kind: ServiceAccount
{{ include "tenon.metadata" . }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tenon.metadata" (merge (dict "global" true) .) }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  {{- if eq .root.Values.provider "karpenter" }}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [get, list, patch, delete]}
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list]}
  {{- else }}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims, nodepools], verbs: [get, list, patch]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims/status], verbs: [patch]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [get, list, patch]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses/status], verbs: [patch]}
  {{- end }}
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
{{ include "tenon.metadata" (merge (dict "global" true) .) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote .name }}}
subjects: [{kind: ServiceAccount, name: {{ quote .name }}, namespace: {{ quote .root.Release.Namespace }}}]
{{- if (include "tenon.features" .root | fromYaml).policies }}
{{ include "tenon.policy" (merge (dict "account" .name "rules" "tenon.podEdits") .) }}
{{- end }}
{{- end }}

{{/* The pod template of a Job that runs `tenon cleanup`. Takes root, name, which is the account's, and flag. */}}
{{- define "tenon.cleanupPod" -}}
metadata:
  labels:
    app.kubernetes.io/name: {{ printf "%s-cleanup" (include "tenon.name" .root) | quote }}
    app.kubernetes.io/instance: {{ quote .root.Release.Name }}
    # This tells the cleanup that its own pod keeps no node.
    app.kubernetes.io/component: tenon-cleanup
spec:
  restartPolicy: Never
  serviceAccountName: {{ quote .name }}
  {{- include "tenon.podSpec" .root | nindent 2 }}
  containers:
    - name: cleanup
      {{- include "tenon.container" .root | nindent 6 }}
      args: [cleanup, {{ .flag }}{{ if eq .root.Values.provider "karpenter" }}, --beside-karpenter{{ end }}]
      {{- with .root.Values.cleanup.resources }}
      resources: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
