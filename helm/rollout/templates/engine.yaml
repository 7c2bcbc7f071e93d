{{- if not .Values.engine.urls }}
{{- $name := printf "%s-engine" (include "rollout.name" .) }}
{{- $engine := .Values.engine }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  clusterIP: None # workers address each replica, to keep an episode with its cached prefix
  ports: [{name: http, port: 8000}]
  selector: {{- include "rollout.labels" (list . "engine") | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
spec:
  serviceName: {{ $name }}
  replicas: {{ $engine.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "rollout.labels" (list . "engine") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rollout.labels" (list . "engine") | nindent 8 }}
    spec:
      {{- include "rollout.placement" (list . $engine 0) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: vllm
          image: {{ $engine.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          securityContext: {allowPrivilegeEscalation: false}
          command: [vllm, serve, {{ quote .Values.model }}]
          args:
            - --port=8000
            - --tensor-parallel-size={{ $engine.gpus }}
            - --enable-scale-out # token ids in and out
            - --logprobs-mode=processed_logprobs # those of the distribution that was sampled
            - --generation-config=vllm # no sampling defaults from the model's folder
            - --enable-prompt-tokens-details
            {{- range $engine.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: VLLM_SERVER_DEV_MODE, value: "1"} # the routes that load new weights
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            {{- include "rollout.secretVariable" (list "VLLM_API_KEY" (include "rollout.secret" .) "engine-api-key") | nindent 12 }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          resources: {{ mergeOverwrite (dict "limits" (dict "nvidia.com/gpu" $engine.gpus)) $engine.resources | toJson }}
          {{- $healthy := "httpGet: {path: /health, port: 8000}, timeoutSeconds: 5" }}
          startupProbe: { {{- $healthy }}, periodSeconds: 5, failureThreshold: 720}
          readinessProbe: { {{- $healthy }}, periodSeconds: 5}
          livenessProbe: { {{- $healthy }}, periodSeconds: 10, failureThreshold: 30}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
            {{- if .Values.checkpoints.claim }}
            - {name: checkpoints, mountPath: {{ .Values.checkpoints.path | quote }}, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: shm, emptyDir: {medium: Memory}}
        {{- with .Values.checkpoints.claim }}
        - {name: checkpoints, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
{{ include "rollout.disruptionBudget" (list . "engine") }}
{{- end }}
