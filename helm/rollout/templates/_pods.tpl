{{/* Where a pod runs and as whom: (list $ COMPONENT_VALUES USER). */}}
{{- define "rollout.placement" -}}
{{- $component := index . 1 -}}
enableServiceLinks: false # their variables would be read as ROLLOUT_* and VLLM_* settings
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
nodeSelector: {{ toJson $component.nodeSelector }}
tolerations: {{ toJson $component.tolerations }}
securityContext:
  seccompProfile: {type: RuntimeDefault}
  {{- with last . }}
  runAsNonRoot: true
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  fsGroup: {{ . }}
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
{{- end }}

{{- define "rollout.unprivileged" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "rollout.image" -}}
image: {{ .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
{{ include "rollout.unprivileged" . }}
{{- end }}

{{- define "rollout.volumes" -}}
- {name: settings, configMap: {name: {{ include "rollout.name" . }}}}
- {name: tmp, emptyDir: {}}
{{- with .Values.volumes }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "rollout.mounts" -}}
- {name: settings, mountPath: /etc/rollout}
- {name: tmp, mountPath: /tmp}
{{- with .Values.volumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Shell that waits until HOST:PORT accepts connections, as a Service does once it is ready. */}}
{{- define "rollout.waitFor" -}}
until timeout 2 bash -c ': </dev/tcp/{{ replace ":" "/" . }}' 2>/dev/null; do sleep 1; done
{{- end }}

{{- define "rollout.waitForPostgres" -}}
{{- if not .Values.postgres.urlSecret }}
{{- include "rollout.waitFor" (printf "%s-postgres:5432" (include "rollout.name" .)) }}
{{- end }}
{{- end }}

{{/* At most one pod of a component is evicted at a time: (list $ COMPONENT). */}}
{{- define "rollout.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "rollout.name" (first .) }}-{{ last . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "rollout.labels" . | nindent 6 }}
{{- end }}
