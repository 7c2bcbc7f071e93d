{{/* rollout.toml: what follows from the chart's values, under the operator's own `settings`. */}}
{{- define "rollout.settings" -}}
{{- $name := include "rollout.name" . }}
{{- $engines := .Values.engine.urls }}
{{- if not $engines }}
{{- range until (int .Values.engine.replicas) }}
{{- $engines = append $engines (printf "http://%s-engine-%d.%s-engine:8000" $name . $name) }}
{{- end }}
{{- end }}
{{- $workers := .Values.workers }}
{{- if and (not .Values.ray.kuberay) (not $workers.min) }}
{{- fail "workers.min must be at least 1 without ray.kuberay" }}
{{- end }}
{{- $derived := dict
  "model" (required "name the policy with --set model=..." .Values.model)
  "engine" (join "," $engines)
  "home" "/tmp/rollout"
  "image" .Values.sandboxes.image
  "sandbox" "kubernetes"
  "sandbox_namespace" (include "rollout.sandboxNamespace" .)
  "sandbox_helper_image" .Values.image
  "checkpoint_roots" (list .Values.checkpoints.path)
  "drain_seconds" $workers.drainSeconds
  "min_workers" (int $workers.min)
  "max_workers" (int (ternary (max $workers.min $workers.max) $workers.min .Values.ray.kuberay))
}}
{{- toToml (mergeOverwrite $derived .Values.settings) }}
{{- end }}

{{/* A variable from a Secret: (list VARIABLE SECRET KEY). */}}
{{- define "rollout.secretVariable" -}}
- name: {{ index . 0 }}
  valueFrom: {secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 }}}}
{{- end }}

{{/* The environment of every container that runs the service's own code. */}}
{{- define "rollout.env" -}}
{{- $secret := include "rollout.secret" . -}}
- {name: ROLLOUT_CONFIG, value: /etc/rollout/rollout.toml}
- {name: HF_HOME, value: /tmp/huggingface}
{{- if .Values.postgres.urlSecret }}
{{ include "rollout.secretVariable" (list "ROLLOUT_DATABASE_URL" .Values.postgres.urlSecret "url") }}
{{- else }}
{{ include "rollout.secretVariable" (list "PGPASSWORD" $secret "postgres-password") }}
- name: ROLLOUT_DATABASE_URL
  value: postgresql://rollout@{{ include "rollout.name" . }}-postgres/postgres
{{- end }}
{{- with ternary $secret .Values.engine.apiKeySecret (empty .Values.engine.urls) }}
{{ include "rollout.secretVariable" (list "ROLLOUT_ENGINE_API_KEY" . "engine-api-key") }}
{{- end }}
{{- with .Values.env }}
{{ toYaml . }}
{{- end }}
{{- end }}
