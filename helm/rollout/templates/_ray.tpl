{{/*
Each revision is a Ray cluster of its own: in an upgrade the new one starts beside the old, which
drains into it through Postgres. Nodes of two versions never meet.
*/}}
{{- define "rollout.rayName" -}}
{{ include "rollout.name" . }}-{{ include "rollout.revision" . }}
{{- end }}

{{/* A Ray node's pod: (list $ COMPONENT SCRIPT), where COMPONENT is head or worker. */}}
{{- define "rollout.rayPod" -}}
{{- $ := first . }}
{{- $head := eq (index . 1) "head" }}
{{- $values := ternary $.Values.ray $.Values.workers $head -}}
metadata:
  labels:
    {{- include "rollout.labels" (initial .) | nindent 4 }}
    rollout/revision: {{ include "rollout.revision" $ | quote }}
spec:
  {{- include "rollout.placement" (list $ $values 10001) | nindent 2 }}
  {{- if not (and $head $.Values.ray.kuberay) }}{{/* KubeRay gives the head its autoscaler's role */}}
  serviceAccountName: {{ include "rollout.name" $ }}
  automountServiceAccountToken: {{ not $head }}
  {{- end }}
  terminationGracePeriodSeconds: {{ add $.Values.workers.drainSeconds 30 }}
  containers:
    - name: ray
      {{- include "rollout.image" $ | nindent 6 }}
      command: [bash, -ec]
      args: [{{ last . | toJson }}]
      env:
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: RAY_AUTH_MODE, value: token}
        {{- include "rollout.secretVariable" (list "RAY_AUTH_TOKEN" (include "rollout.secret" $) "ray-token") | nindent 8 }}
        # Workers' lines reach the head's log one by one, as they were written.
        - {name: RAY_DEDUP_LOGS, value: "0"}
        - {name: RAY_DISABLE_WORKER_LOG_PREFIX, value: "1"}
        {{- include "rollout.env" $ | nindent 8 }}
      resources: {{ toJson $values.resources }}
      {{- $port := ternary 6379 6380 $head }}
      readinessProbe: {tcpSocket: {port: {{ $port }}}, periodSeconds: 2}
      startupProbe: {tcpSocket: {port: {{ $port }}}, periodSeconds: 2, failureThreshold: 300}
      livenessProbe: {tcpSocket: {port: {{ $port }}}, periodSeconds: 10, timeoutSeconds: 5}
      {{- if not $head }}
      lifecycle: {preStop: {exec: {command: [rollout, drain]}}}
      {{- end }}
      volumeMounts:
        - {name: shm, mountPath: /dev/shm}
        {{- include "rollout.mounts" $ | nindent 8 }}
  volumes:
    - {name: shm, emptyDir: {medium: Memory}}
    {{- include "rollout.volumes" $ | nindent 4 }}
{{- end }}

{{/* The flags of `ray start`. No data passes through Ray, so its object store is the least. */}}
{{- define "rollout.rayFlags" -}}
node-ip-address: $POD_IP
node-manager-port: "6380"
object-store-memory: "80000000"
{{- if eq . "head" }}
num-cpus: "0"
include-dashboard: "false"
{{- else }}
num-cpus: "1"
{{- end }}
{{- end }}

{{- define "rollout.rayStart" -}}
ray start{{ range $flag, $value := include "rollout.rayFlags" . | fromYaml }} --{{ $flag }}={{ $value }}{{ end }}
{{- end }}

{{/* What the head does once Ray is up: it keeps as many actors as the queue needs. */}}
{{- define "rollout.fleet" -}}
{{ include "rollout.waitForPostgres" . }}
exec rollout work --ray-address "$POD_IP:6379"
{{- end }}
