{{- $name := include "tenon.fullname" . }}
{{- $isAws := eq .Values.provider "aws" }}
{{- $isBeside := eq .Values.provider "karpenter" }}
{{- $uses := include "tenon.features" . | fromYaml }}
{{- $subject := dict "kind" "ServiceAccount" "name" (include "tenon.serviceAccount" .) "namespace" .Release.Namespace }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "tenon.metadata" (dict "root" . "name" $subject.name "annotations" .Values.serviceAccount.annotations) }}
automountServiceAccountToken: false
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tenon.metadata" (dict "root" . "global" true) }}
rules:
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch]
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [get, list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [get, list, watch]
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, volumeattachments], verbs: [get, list, watch]}
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims, nodeoverlays], verbs: [get, list, watch]}
  - {apiGroups: [tenon.sh], resources: [nodepoolpolicies, nodepoolstates, priceagreements], verbs: [get, list, watch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers], verbs: [get, list, watch]}
  {{- if $isAws }}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [services], resourceNames: [kube-dns], verbs: [get]}
  {{- else if $isBeside }}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [list]}
  {{- else }}
  - {apiGroups: [karpenter.kwok.sh], resources: [kwoknodeclasses], verbs: [get, list, watch]}
  {{- end }}
  # What a CapacityBuffer refers to.
  - {apiGroups: [""], resources: [podtemplates], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  # To find a Karpenter that leads on another Lease.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  {{- if not .Values.dryRun }}
  - {apiGroups: [""], resources: [pods], verbs: [{{ if or $uses.steering $uses.releases }}patch, {{ end }}delete]}
  {{- if $uses.nominations }}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- end }}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  {{- if $isBeside }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [create, delete]}
  {{- else }}
  - {apiGroups: [""], resources: [nodes], verbs: [{{ if not $isAws }}create, {{ end }}patch, delete]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [create, patch, delete]}
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/status, nodepools, nodepools/status, nodeoverlays/status]
    verbs: [patch]
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers/status], verbs: [patch]}
  {{- end }}
  # For owner references, where admission checks them.
  - {apiGroups: [karpenter.sh], resources: [nodepools/finalizers{{ if not $isBeside }}, nodeclaims/finalizers{{ end }}], verbs: [update]}
  - {apiGroups: [tenon.sh], resources: [nodepoolstates], verbs: [create, patch]}
  - {apiGroups: [tenon.sh], resources: [nodepoolpolicies/status], verbs: [patch]}
  {{- if $isAws }}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses, ec2nodeclasses/status], verbs: [patch]}
  {{- end }}
  {{- if $uses.headroom }}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], resourceNames: [tenon-placeholder], verbs: [get]}
  {{- end }}
  # Without steering, only to remove what a run with it has left.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [tenon]
    verbs: [get, {{ if $uses.steering }}create, patch, {{ end }}delete]
  {{- end }}
  {{- with .Values.additionalClusterRoleRules }}{{ toYaml . | nindent 2 }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "tenon.metadata" (dict "root" . "global" true) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects: [{{ toJson $subject }}]
{{- if or $uses.steering $uses.headroom }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "tenon.metadata" (dict "root" .) }}
rules:
  # Placeholders, and the dry-run pod that proves the webhook.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  {{- if $uses.steering }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ printf "%s-webhook" $name | quote }}], verbs: [get, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "tenon.metadata" (dict "root" .) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects: [{{ toJson $subject }}]
{{- end }}
{{- if not .Values.dryRun }}
---
{{- $lease := dict "root" . "suffix" "-lease" "namespace" (include "tenon.leaseNamespace" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "tenon.metadata" $lease }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "tenon.leaseName" . | quote }}]
    # A replica that is about to be replaced may renew by a patch.
    verbs: [get, update, patch]
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "tenon.metadata" $lease }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ printf "%s-lease" $name | quote }}}
subjects: [{{ toJson $subject }}]
{{- end }}
