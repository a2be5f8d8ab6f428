{{- /* A role grants a write to a whole object. These policies narrow it to the fields that Tenon needs. */}}
{{- $uses := include "tenon.features" . | fromYaml }}
{{- if $uses.policies }}
{{- $name := include "tenon.fullname" . }}
{{- $own := dict "root" . "account" (include "tenon.serviceAccount" .) }}
{{- if or $uses.steering $uses.releases }}
{{ include "tenon.policy" (merge (dict "name" (print $name "-pod-edits") "rules" "tenon.podEdits") $own) }}
{{- end }}
{{- if or $uses.steering $uses.headroom }}
{{ include "tenon.policy" (merge (dict "name" (print $name "-pod-creation") "rules" "tenon.podCreation") $own) }}
{{- end }}
{{- if $uses.steering }}
{{ include "tenon.policy" (merge (dict "name" (print $name "-webhook") "rules" "tenon.registration") $own) }}
{{- end }}
{{- end }}
