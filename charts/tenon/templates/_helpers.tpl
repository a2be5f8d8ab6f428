{{- define "tenon.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 55 | trimSuffix "-" }}
{{- end }}

{{/* Short enough for a suffix such as "-webhook". */}}
{{- define "tenon.fullname" -}}
{{- $name := include "tenon.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "tenon.serviceAccount" -}}
{{- if not (or .Values.serviceAccount.name .Values.serviceAccount.create) }}
{{- fail "serviceAccount.create=false needs serviceAccount.name, or Tenon's rights would go to the account default" }}
{{- end }}
{{- .Values.serviceAccount.name | default (include "tenon.fullname" .) }}
{{- end }}

{{- define "tenon.leaseNamespace" -}}
{{ .Values.leaderElection.namespace | default .Release.Namespace }}
{{- end }}

{{/* Beside Karpenter, its Lease stays its own. */}}
{{- define "tenon.leaseName" -}}
{{- $name := .Values.leaderElection.name }}
{{- and (eq .Values.provider "karpenter") (eq $name "karpenter-leader-election") | ternary "tenon-leader-election" $name }}
{{- end }}

{{/*
The features that take rights, as a map of switches. YAML reads a bare `off` as false, and `--reuse-values` leaves out
a value that the release was made without.
*/}}
{{- define "tenon.features" -}}
{{- $acts := not .Values.dryRun }}
{{- $steering := .Values.steering | default "off" }}
{{- $hasPolicies := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version -}}
steering: {{ and $acts (ne $steering "off") }}
nominations: {{ and $acts (has $steering (list "auto" "nominate")) }}
releases: {{ and $acts (ne (toString .Values.startBeforeStop) "false") }}
headroom: {{ and $acts (dig "enabled" true (.Values.headroom | default dict)) }}
policies: {{ and $acts $hasPolicies (dig "enabled" true (.Values.admissionPolicies | default dict)) }}
{{- end }}

{{/* The image that the controller will give its placeholders. */}}
{{- define "tenon.placeholderImage" -}}
{{- $flag := join " " (.Values.controller.extraArgs | default list) | regexFind "--placeholder-image[= ][^ ]+" }}
{{- .Values.placeholderImage | default (regexReplaceAll "^--placeholder-image." $flag "") | default "registry.k8s.io/pause:3.10" }}
{{- end }}

{{- define "tenon.image" -}}
{{- $image := .Values.controller.image }}
{{- if contains "karpenter/controller" $image.repository }}
{{- fail "controller.image is Karpenter's. Remove it from the values, or name Tenon's image" }}
{{- end }}
{{- $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "tenon.selector" -}}
app.kubernetes.io/name: {{ include "tenon.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Labels or annotations from a list of maps, of which later ones win. Each value is text, however it was typed. */}}
{{- define "tenon.strings" -}}
{{- $all := dict }}
{{- range . }}
{{- range $key, $value := . }}
{{- $_ := set $all $key (kindIs "string" $value | ternary $value (toJson $value)) }}
{{- end }}
{{- end }}
{{- toYaml $all }}
{{- end }}

{{/* An object's metadata. Takes root and, if they apply, name, suffix, namespace, global, labels and annotations. */}}
{{- define "tenon.metadata" -}}
{{- $root := .root }}
{{- $own := include "tenon.selector" $root | fromYaml }}
{{- $_ := set $own "app.kubernetes.io/version" $root.Chart.AppVersion }}
{{- $_ := set $own "app.kubernetes.io/managed-by" $root.Release.Service -}}
metadata:
  name: {{ .name | default (print (include "tenon.fullname" $root) (.suffix | default "")) | quote }}
  {{- if not .global }}
  namespace: {{ .namespace | default $root.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "tenon.strings" (list $root.Values.additionalLabels .labels $own) | nindent 4 }}
  {{- if or .annotations $root.Values.additionalAnnotations }}
  annotations: {{- include "tenon.strings" (list $root.Values.additionalAnnotations .annotations) | nindent 4 }}
  {{- end }}
{{- end }}

{{/* What the controller's pods and the cleanup's have in common. */}}
{{- define "tenon.podSpec" -}}
{{- $fields := pick .Values "imagePullSecrets" "priorityClassName" "schedulerName" "nodeSelector" "tolerations" }}
{{- $_ := set $fields "securityContext" .Values.podSecurityContext -}}
automountServiceAccountToken: true
enableServiceLinks: false
{{- range $field, $value := $fields }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "tenon.container" -}}
{{- $context := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "readOnlyRootFilesystem" true }}
{{- $context = merge $context (dict "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL"))) }}
{{- range $field, $value := .Values.controller.securityContext }}
{{- /* Karpenter's values hold empty profiles, which the API server refuses. */}}
{{- if or $value (not (kindIs "map" $value)) }}{{ $_ := set $context $field $value }}{{ end }}
{{- end -}}
image: {{ include "tenon.image" . | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
securityContext: {{- toYaml $context | nindent 2 }}
{{- end }}

{{/* A map of gates as Karpenter's variable spells it. */}}
{{- define "tenon.gates" -}}
{{- $gates := list }}
{{- range $name, $isOn := . }}{{ $gates = append $gates (printf "%s=%t" (title $name) $isOn) }}{{ end }}
{{- join "," $gates }}
{{- end }}

{{/* The controller's variables, as a map. */}}
{{- define "tenon.variables" -}}
{{- $settings := .Values.settings -}}
LOG_LEVEL: {{ toJson .Values.logLevel }}
LOG_OUTPUT_PATHS: {{ join "," .Values.logOutputPaths | toJson }}
LOG_ERROR_OUTPUT_PATHS: {{ join "," .Values.logErrorOutputPaths | toJson }}
METRICS_PORT: {{ .Values.controller.metrics.port }}
HEALTH_PROBE_PORT: {{ .Values.controller.healthProbe.port }}
{{- if (include "tenon.features" . | fromYaml).steering }}
WEBHOOK_PORT: {{ .Values.webhook.port }}
WEBHOOK_SERVICE: {{ printf "%s-webhook" (include "tenon.fullname" .) | toJson }}
{{- end }}
LEADER_ELECTION_NAME: {{ include "tenon.leaseName" . | toJson }}
LEADER_ELECTION_NAMESPACE: {{ include "tenon.leaseNamespace" . | toJson }}
IGNORE_LEASES: {{ join "," .Values.leaderElection.ignoredLeases | toJson }}
KARPENTER_NAMESPACES: {{ join "," .Values.leaderElection.karpenterNamespaces | toJson }}
FEATURE_GATES: {{ include "tenon.gates" $settings.featureGates | toJson }}
LEGACY_NODE_REPAIR: {{ toJson $settings.legacyNodeRepair }}
BATCH_MAX_DURATION: {{ toJson $settings.batchMaxDuration }}
BATCH_IDLE_DURATION: {{ toJson $settings.batchIdleDuration }}
PREFERENCE_POLICY: {{ toJson $settings.preferencePolicy }}
MIN_VALUES_POLICY: {{ toJson $settings.minValuesPolicy }}
DISABLE_CLUSTER_STATE_OBSERVABILITY: {{ toJson $settings.disableClusterStateObservability }}
{{- if ne .Values.provider "kwok" }}
VM_MEMORY_OVERHEAD_PERCENT: {{ toJson $settings.vmMemoryOverheadPercent }}
RESERVED_ENIS: {{ toJson $settings.reservedENIs }}
{{- end }}
{{- if eq .Values.provider "aws" }}
{{- $name := required "settings.clusterName is required when provider is aws" $settings.clusterName }}
CLUSTER_NAME: {{ tpl (kindIs "string" $name | ternary $name (toJson $name)) . | toJson }}
CLUSTER_ENDPOINT: {{ tpl ($settings.clusterEndpoint | default "") . | toJson }}
CLUSTER_CA_BUNDLE: {{ tpl ($settings.clusterCABundle | default "") . | toJson }}
INTERRUPTION_QUEUE: {{ tpl ($settings.interruptionQueue | default "") . | toJson }}
EKS_CONTROL_PLANE: {{ toJson $settings.eksControlPlane }}
ISOLATED_VPC: {{ toJson $settings.isolatedVPC }}
AMI_REFRESH_INTERVAL: {{ toJson $settings.amiRefreshInterval }}
SUBNET_REFRESH_INTERVAL: {{ toJson $settings.subnetRefreshInterval }}
SECURITY_GROUP_REFRESH_INTERVAL: {{ toJson $settings.securityGroupRefreshInterval }}
DISABLE_DRY_RUN: {{ toJson $settings.disableDryRun }}
AMI_WAIT: {{ toJson $settings.amiWait }}
REPLACE_ON_REBALANCE: {{ toJson $settings.replaceOnRebalance }}
ENABLE_ZONAL_SHIFT: {{ toJson $settings.enableZonalShift }}
{{- end }}
{{- end }}
