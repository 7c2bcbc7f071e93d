{{- define "rollout.name" -}}
{{ .Release.Name | trunc 36 | trimSuffix "-" }}
{{- end }}

{{- define "rollout.secret" -}}
{{ .Values.secrets.existing | default (include "rollout.name" .) }}
{{- end }}

{{- define "rollout.tlsSecret" -}}
{{ .Values.tls.existing | default (printf "%s-tls" (include "rollout.name" .)) }}
{{- end }}

{{- define "rollout.sandboxNamespace" -}}
{{ .Values.sandboxes.namespace | default (printf "%s-sandboxes" (printf "%s-%s" .Release.Namespace .Release.Name | trunc 53)) }}
{{- end }}

{{/* Changes with anything that servers or workers are started with. */}}
{{- define "rollout.revision" -}}
{{ list (include "rollout.settings" .) .Chart.Version (omit .Values "server" "workers" "engine" "postgres") (omit .Values.workers "min" "max") | toJson | sha256sum | trunc 8 }}
{{- end }}

{{/* The labels that select a component: (list $ COMPONENT). */}}
{{- define "rollout.labels" -}}
app.kubernetes.io/name: rollout
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}
