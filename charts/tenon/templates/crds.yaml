{{- /*
Templates rather than the folder crds/, which Helm never upgrades and Argo CD would write over Karpenter's with.
Deleting a definition deletes its objects, and with a NodeClaim its machine, so each is marked to be kept.
*/}}
{{- $kept := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- range ($.Files.Get $path | fromYaml).definitions }}
{{- if eq .spec.group "tenon.sh" | ternary $.Values.crds.tenon $.Values.crds.karpenter }}
{{- $annotations := merge dict $kept (.metadata.annotations | default dict) }}
---
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
{{ include "tenon.metadata" (dict "root" $ "name" .metadata.name "global" true "annotations" $annotations) }}
spec: {{- toYaml .spec | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
