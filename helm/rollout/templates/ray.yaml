{{- $name := include "rollout.name" . }}
{{- $cluster := include "rollout.rayName" . }}
{{- if .Values.ray.kuberay }}
{{- $head := printf "eval \"$KUBERAY_GEN_RAY_START_CMD\" &\nuntil ray status --address \"$POD_IP:6379\" >/dev/null 2>&1; do sleep 1; done\n%s" (include "rollout.fleet" .) }}
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: {{ $cluster }}
  annotations: {ray.io/overwrite-container-cmd: "true"}
spec:
  enableInTreeAutoscaling: true
  autoscalerOptions:
    env:
      - {name: RAY_AUTH_MODE, value: token}
      {{- include "rollout.secretVariable" (list "RAY_AUTH_TOKEN" (include "rollout.secret" .) "ray-token") | nindent 6 }}
  headGroupSpec:
    rayStartParams: {{- include "rollout.rayFlags" "head" | nindent 6 }}
    template: {{- include "rollout.rayPod" (list . "head" $head) | nindent 6 }}
  workerGroupSpecs:
    - groupName: workers
      replicas: {{ .Values.workers.min }}
      minReplicas: {{ .Values.workers.min }}
      maxReplicas: {{ max .Values.workers.min .Values.workers.max }}
      rayStartParams: {{- include "rollout.rayFlags" "worker" | nindent 8 }}
      template: {{- include "rollout.rayPod" (list . "worker" "eval \"exec $KUBERAY_GEN_RAY_START_CMD\"") | nindent 8 }}
{{- else }}
{{- $address := printf "%s-head:6379" $cluster }}
{{- $head := printf "%s --head\n%s" (include "rollout.rayStart" "head") (include "rollout.fleet" .) }}
{{- $worker := printf "%s\nexec %s --block --address=%s" (include "rollout.waitFor" $address) (include "rollout.rayStart" "worker") $address }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $cluster }}-head
spec:
  clusterIP: None
  ports: [{name: gcs, port: 6379}]
  selector:
    {{- include "rollout.labels" (list . "head") | nindent 4 }}
    rollout/revision: {{ include "rollout.revision" . | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-head
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "rollout.labels" (list . "head") | nindent 6 }}
  template: {{- include "rollout.rayPod" (list . "head" $head) | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-worker
spec:
  replicas: {{ .Values.workers.min }}
  # The old workers stop with the old head, so there is nothing to gain by replacing them slowly.
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 100%}}
  selector:
    matchLabels: {{- include "rollout.labels" (list . "worker") | nindent 6 }}
  template: {{- include "rollout.rayPod" (list . "worker" $worker) | nindent 4 }}
---
{{ include "rollout.disruptionBudget" (list . "worker") }}
{{- end }}
