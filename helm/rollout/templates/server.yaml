{{- $name := include "rollout.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "rollout.labels" (list . "server") | nindent 4 }}
  annotations: {{ toJson .Values.server.serviceAnnotations }}
spec:
  type: {{ .Values.server.serviceType }}
  ports: [{name: grpc, port: 50051}, {name: https, port: 8080}]
  selector: {{- include "rollout.labels" (list . "server") | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-server
spec:
  replicas: {{ .Values.server.replicas }}
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector:
    matchLabels: {{- include "rollout.labels" (list . "server") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "rollout.labels" (list . "server") | nindent 8 }}
        rollout/revision: {{ include "rollout.revision" . | quote }}
    spec:
      {{- include "rollout.placement" (list . .Values.server 10001) | nindent 6 }}
      serviceAccountName: {{ $name }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "rollout.labels" (list . "server") | nindent 14 }}
      containers:
        - name: server
          {{- include "rollout.image" . | nindent 10 }}
          command: [bash, -ec]
          # The first process to reach the database migrates it, and the others wait for that.
          args:
            - |
              {{ include "rollout.waitForPostgres" . }}
              exec rollout serve --no-work --grpc 0.0.0.0:50051 --http 0.0.0.0:8080 \
                --tls-cert /etc/tls/tls.crt --tls-key /etc/tls/tls.key
          env:
            {{- range list "admin" "trainer" "monitor" }}
            {{- include "rollout.secretVariable" (list (printf "ROLLOUT_%s_TOKEN" (upper .)) (include "rollout.secret" $) (printf "%s-token" .)) | nindent 12 }}
            {{- end }}
            {{- include "rollout.env" . | nindent 12 }}
          ports: [{name: grpc, containerPort: 50051}, {name: https, containerPort: 8080}]
          resources: {{ toJson .Values.server.resources }}
          {{- $healthy := "httpGet: {path: /healthz, port: https, scheme: HTTPS}, timeoutSeconds: 5" }}
          # It listens only once an engine has loaded the model.
          startupProbe: { {{- $healthy }}, periodSeconds: 2, failureThreshold: 1800}
          readinessProbe: { {{- $healthy }}, periodSeconds: 5}
          livenessProbe: { {{- $healthy }}, periodSeconds: 10, failureThreshold: 6}
          lifecycle: {preStop: {sleep: {seconds: 2}}} # until the Service sends nothing new here
          volumeMounts:
            - {name: tls, mountPath: /etc/tls}
            {{- if .Values.checkpoints.claim }}
            - {name: checkpoints, mountPath: {{ .Values.checkpoints.path | quote }}, readOnly: true}
            {{- end }}
            {{- include "rollout.mounts" . | nindent 12 }}
      volumes:
        - name: tls
          secret:
            secretName: {{ include "rollout.tlsSecret" . }}
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
        {{- with .Values.checkpoints.claim }}
        - {name: checkpoints, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- end }}
        {{- include "rollout.volumes" . | nindent 8 }}
---
{{ include "rollout.disruptionBudget" (list . "server") }}
