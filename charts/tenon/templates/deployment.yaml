{{- $selector := dict "matchLabels" (include "tenon.selector" . | fromYaml) }}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- $annotations := .Values.podAnnotations }}
{{- if eq .Values.provider "karpenter" }}
{{- $offKarpenter := dict "matchExpressions" (list (dict "key" "karpenter.sh/nodepool" "operator" "DoesNotExist")) }}
{{- $terms := dig "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" "nodeSelectorTerms" list $affinity }}
{{- if eq (toJson $terms) (list $offKarpenter | toJson) }}
{{- $_ := unset $affinity.nodeAffinity "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $preferred := $affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution | default list }}
{{- $preferred = append $preferred (dict "weight" 100 "preference" $offKarpenter) }}
{{- $_ = set $affinity.nodeAffinity "preferredDuringSchedulingIgnoredDuringExecution" $preferred }}
{{- end }}
{{- /* Tenon then never drains its own node. Karpenter does not read this annotation, so drift still does. */}}
{{- $annotations = merge dict ($annotations | default dict) (dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "false") }}
{{- end }}
{{- $spread := deepCopy (.Values.topologySpreadConstraints | default list) }}
{{- $terms := $spread }}
{{- range compact (list $affinity.podAffinity $affinity.podAntiAffinity) }}
{{- range .requiredDuringSchedulingIgnoredDuringExecution }}{{ $terms = append $terms . }}{{ end }}
{{- range .preferredDuringSchedulingIgnoredDuringExecution }}{{ $terms = append $terms .podAffinityTerm }}{{ end }}
{{- end }}
{{- range $terms }}
{{- if not .labelSelector }}{{ $_ := set . "labelSelector" $selector }}{{ end }}
{{- end }}
{{- $controller := .Values.controller }}
{{- $uses := include "tenon.features" . | fromYaml }}
{{- $ports := list $controller.metrics.port $controller.healthProbe.port .Values.webhook.port | toStrings }}
{{- if ne (len (uniq $ports)) 3 }}
{{- fail "controller.metrics.port, controller.healthProbe.port and webhook.port must differ" }}
{{- end }}
{{- $given := list }}
{{- range $controller.env }}{{ $given = append $given .name }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "tenon.metadata" (dict "root" .) }}
spec:
  {{- /* A dry run takes no Lease, so a second one would only repeat the first. */}}
  replicas: {{ .Values.dryRun | ternary (min 1 .Values.replicas) .Values.replicas }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  {{- with .Values.strategy }}
  strategy: {{- toYaml . | nindent 4 }}
  {{- end }}
  selector: {{- toYaml $selector | nindent 4 }}
  template:
    metadata:
      labels: {{- include "tenon.strings" (list .Values.podLabels $selector.matchLabels) | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- include "tenon.strings" (list .) | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "tenon.serviceAccount" . | quote }}
      {{- include "tenon.podSpec" . | nindent 6 }}
      {{- $fields := pick .Values "hostNetwork" "dnsPolicy" "dnsConfig" "initContainers" "terminationGracePeriodSeconds" }}
      {{- $fields = merge $fields (dict "affinity" $affinity "topologySpreadConstraints" $spread "volumes" .Values.extraVolumes) }}
      {{- range $field, $value := $fields }}
      {{- if $value }}{{ dict $field $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      containers:
        - name: {{ $controller.containerName | quote }}
          {{- include "tenon.container" . | nindent 10 }}
          args:
            - run
            - --provider={{ .Values.provider }}
            {{- /* YAML reads a bare `off` as false. */}}
            - --steering={{ .Values.steering | default "off" }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if kindIs "bool" .Values.startBeforeStop }}
            - --start-before-stop={{ .Values.startBeforeStop }}
            {{- end }}
            {{- if not (dig "enabled" true (.Values.headroom | default dict)) }}
            - --headroom=0
            {{- end }}
            {{- with .Values.placeholderImage }}
            - {{ printf "--placeholder-image=%s" . | quote }}
            {{- end }}
            {{- range $controller.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
            {{- range $name, $value := include "tenon.variables" . | fromYaml }}
            {{- if not (or (kindIs "invalid" $value) (eq (toString $value) "") (has $name $given)) }}
            - name: {{ $name }}
              value: {{ quote $value }}
            {{- end }}
            {{- end }}
            {{- with $controller.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http-metrics, containerPort: {{ $controller.metrics.port }}, protocol: TCP}
            - {name: http, containerPort: {{ $controller.healthProbe.port }}, protocol: TCP}
            {{- if $uses.steering }}
            - {name: https-webhook, containerPort: {{ .Values.webhook.port }}, protocol: TCP}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 30
            timeoutSeconds: 30
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 30
          {{- range $field, $value := dict "envFrom" $controller.envFrom "resources" $controller.resources "volumeMounts" $controller.extraVolumeMounts }}
          {{- if $value }}{{ dict $field $value | toYaml | nindent 10 }}{{ end }}
          {{- end }}
        {{- range $controller.sidecarContainer }}
        {{- $sidecar := deepCopy . }}
        {{- with concat (.volumeMounts | default list) ($controller.extraVolumeMounts | default list) ($controller.sidecarVolumeMounts | default list) }}
        {{- $_ := set $sidecar "volumeMounts" . }}
        {{- end }}
        {{- list $sidecar | toYaml | nindent 8 }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "tenon.metadata" (dict "root" . "name" .Values.podDisruptionBudget.name) }}
spec:
  maxUnavailable: {{ toJson .Values.podDisruptionBudget.maxUnavailable }}
  selector: {{- toYaml $selector | nindent 4 }}
{{- if $uses.headroom }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "tenon.metadata" (dict "root" . "name" "tenon-placeholder" "global" true) }}
value: 1000000000
preemptionPolicy: Never
description: For the pods with which Tenon holds headroom. They wait for room and evict nobody.
{{- end }}
