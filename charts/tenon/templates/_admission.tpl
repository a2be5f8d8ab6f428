{{/*
A ValidatingAdmissionPolicy for one service account, and its binding. Takes root, name, account, rules, which names one
of the templates below, and perhaps annotations.
*/}}
{{- define "tenon.policy" -}}
{{- $metadata := include "tenon.metadata" (dict "root" .root "name" .name "global" true "annotations" .annotations) }}
{{- $user := printf "system:serviceaccount:%s:%s" .root.Release.Namespace .account -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-tenon
      expression: request.userInfo.?username.orValue('') == '{{ $user }}'
  {{- include .rules .root | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ quote .name }}
  validationActions: [Deny]
{{- end }}

{{/* A write to the status can change labels too, so both kinds of write meet every rule. */}}
{{- define "tenon.podEdits" -}}
{{- $uses := include "tenon.features" . | fromYaml -}}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
variables:
  - {name: new, expression: dyn(object)}
  - {name: old, expression: dyn(oldObject)}
  - {name: labels, expression: "variables.new.metadata.?labels.orValue({})"}
  - {name: oldLabels, expression: "variables.old.metadata.?labels.orValue({})"}
  - {name: owners, expression: "variables.new.metadata.?ownerReferences.orValue([])"}
  - {name: oldOwners, expression: "variables.old.metadata.?ownerReferences.orValue([])"}
  # A release turns one label into the other, and handing the pod back turns it back.
  - name: changesHands
    expression: >-
      [['tenon.sh/released', 'pod-template-hash']{{ if $uses.releases }}, ['pod-template-hash', 'tenon.sh/released']{{ end }}]
      .exists(turn, turn[0] in variables.oldLabels && !(turn[0] in variables.labels)
      && turn[1] in variables.labels && variables.labels[turn[1]] == variables.oldLabels[turn[0]])
  - name: ownLabels
    expression: >-
      (variables.changesHands ? ['tenon.sh/released', 'pod-template-hash'] : [])
      + (request.namespace == '{{ .Release.Namespace }}' ? ['tenon.sh/leader'] : [])
  - {name: annotations, expression: "variables.new.metadata.?annotations.orValue({})"}
  - {name: oldAnnotations, expression: "variables.old.metadata.?annotations.orValue({})"}
  # A deletion cost is Tenon's while its copy agrees with it.
  - name: ownAnnotations
    expression: >-
      [variables.oldAnnotations, variables.annotations].all(it, !('controller.kubernetes.io/pod-deletion-cost' in it)
      || 'tenon.sh/shedding-rank' in it && it['tenon.sh/shedding-rank'] == it['controller.kubernetes.io/pod-deletion-cost'])
      ? ['tenon.sh/shedding-rank', 'controller.kubernetes.io/pod-deletion-cost'] : ['tenon.sh/shedding-rank']
validations:
  - message: Tenon may change nothing in a pod's spec but its tolerations and scheduling gates
    expression: {{ include "tenon.sameBut" (list "variables.new.spec" "variables.old.spec" "['tolerations', 'schedulingGates']") }}
  - message: Tenon may add only tolerations of its own taints
    expression: >-
      variables.new.spec.?tolerations.orValue([]).all(it,
      it in variables.old.spec.?tolerations.orValue([]) || it.?key.orValue('').startsWith('tenon.sh/'))
  - message: Tenon may lift only its own scheduling gate
    expression: >-
      variables.old.spec.?schedulingGates.orValue([]).all(it,
      it in variables.new.spec.?schedulingGates.orValue([]) || it.name == 'tenon.sh/steering')
  - message: Tenon may change nothing in a pod's status but its nomination
    expression: {{ include "tenon.sameBut" (list "variables.new.status" "variables.old.status" "['nominatedNodeName']") }}
  - message: Tenon may change labels only to release a pod, to hand it back, or to mark its own leader
    expression: {{ include "tenon.sameBut" (list "variables.labels" "variables.oldLabels" "variables.ownLabels") }}
  - message: Tenon may change a pod's owners only in whether its ReplicaSet controls it
    expression: >-
      variables.owners == variables.oldOwners || variables.changesHands
      && variables.owners.map(it, [it.kind, it.name, it.uid]) == variables.oldOwners.map(it, [it.kind, it.name, it.uid])
      && variables.owners.all(it, it.kind == 'ReplicaSet' || it in variables.oldOwners)
  - message: Tenon may not change a pod's finalizers
    expression: variables.new.metadata.?finalizers == variables.old.metadata.?finalizers
  - message: Tenon may change no annotation of a pod but a deletion cost of its own
    expression: {{ include "tenon.sameBut" (list "variables.annotations" "variables.oldAnnotations" "variables.ownAnnotations") }}
{{- end }}

{{/* CEL for whether two maps agree in all but a list of keys. */}}
{{- define "tenon.sameBut" -}}
{{- $new := index . 0 }}{{ $old := index . 1 }}{{ $free := index . 2 }}
{{- $kept := printf "%s.all(key, key in %s || key in %s)" $old $free $new }}
{{- printf "%s && %s.all(key, key in %s || key in %s && %s[key] == %s[key])" $kept $new $free $old $new $old | quote }}
{{- end }}

{{- define "tenon.podCreation" -}}
{{- $uses := include "tenon.features" . | fromYaml -}}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
variables:
  - {name: spec, expression: dyn(object.spec)}
  - {name: labels, expression: "object.metadata.?labels.orValue({})"}
  - {name: isProbe, expression: "request.?dryRun.orValue(false) && 'tenon.sh/probe' in variables.labels"}
validations:
  {{- if $uses.headroom }}
  - message: Tenon may create only placeholders, in its own namespace
    expression: >-
      variables.isProbe || request.namespace == '{{ .Release.Namespace }}' && 'tenon.sh/placeholder' in variables.labels
      && variables.spec.?priorityClassName.orValue('') == 'tenon-placeholder'
  - message: A placeholder of Tenon's may run nothing but the chart's placeholderImage
    expression: >-
      variables.isProbe || !has(variables.spec.initContainers) && variables.spec.containers.all(it,
      it.image == {{ include "tenon.placeholderImage" . | toJson }}
      && !['command', 'args', 'lifecycle', 'livenessProbe', 'readinessProbe', 'startupProbe'].exists(key, key in it))
  - message: A placeholder of Tenon's may have no volume, token or Secret
    expression: >-
      variables.isProbe || !has(variables.spec.volumes) && !variables.spec.?automountServiceAccountToken.orValue(true)
      && variables.spec.?serviceAccountName.orValue('default') == 'default'
      && variables.spec.containers.all(it,
      !has(it.envFrom) && it.?env.orValue([]).all(variable, !variable.?valueFrom.?secretKeyRef.hasValue()))
  - message: A placeholder of Tenon's may have no privilege
    expression: >-
      variables.isProbe || !['hostNetwork', 'hostPID', 'hostIPC'].exists(key, key in variables.spec)
      && variables.spec.?securityContext.?runAsNonRoot.orValue(false)
      && variables.spec.containers.all(it, !has(it.ports) && it.?securityContext.?runAsNonRoot.orValue(true)
      && !it.?securityContext.?privileged.orValue(false) && !it.?securityContext.?allowPrivilegeEscalation.orValue(true)
      && !it.?securityContext.?capabilities.?add.hasValue())
  {{- else }}
  - message: Without headroom, Tenon may create no pod but its probe, as a dry run
    expression: variables.isProbe
  {{- end }}
{{- end }}

{{- define "tenon.registration" -}}
matchConstraints:
  resourceRules:
    - apiGroups: [admissionregistration.k8s.io]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [mutatingwebhookconfigurations]
variables:
  - {name: hooks, expression: "dyn(object).?webhooks.orValue([])"}
validations:
  - message: Tenon's webhook may see only the creation of pods
    expression: >-
      variables.hooks.all(hook, hook.?rules.orValue([]).all(rule,
      rule.operations == ['CREATE'] && rule.apiGroups == [''] && rule.resources == ['pods']))
  - message: Tenon's webhook may lead only to its own Service
    expression: >-
      variables.hooks.all(hook, has(hook.clientConfig.service)
      && hook.clientConfig.service.name == '{{ include "tenon.fullname" . }}-webhook'
      && hook.clientConfig.service['namespace'] == '{{ .Release.Namespace }}')
  - message: Tenon's webhook must fail open within 2 s
    expression: variables.hooks.all(hook, hook.failurePolicy == 'Ignore' && hook.timeoutSeconds <= 2)
  - message: Tenon's webhook may see no pod of kube-system or of its own namespace, but for its probe
    expression: >-
      variables.hooks.all(hook, hook.?namespaceSelector.?matchExpressions.orValue([]).exists(it,
      it.key == 'kubernetes.io/metadata.name' && it.operator == 'NotIn'
      && 'kube-system' in it.values && '{{ .Release.Namespace }}' in it.values)
      || 'tenon.sh/probe' in hook.?objectSelector.?matchLabels.orValue({})
      || hook.?objectSelector.?matchExpressions.orValue([]).exists(it, it.key == 'tenon.sh/probe' && it.operator == 'In'))
{{- end }}
