apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rollout.name" . }}
data:
  rollout.toml: | {{- include "rollout.settings" . | nindent 4 }}
