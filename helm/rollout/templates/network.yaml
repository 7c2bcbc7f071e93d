{{- /* Who may connect to each component. Only the servers take connections from elsewhere. */}}
{{- $callers := dict
  "head" (list "head" "worker")
  "worker" (list "head" "worker")
  "engine" (list "server" "worker")
  "postgres" (list "server" "head" "worker")
}}
{{- range $component, $allowed := $callers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "rollout.name" $ }}-{{ $component }}
spec:
  podSelector:
    matchLabels: {{- include "rollout.labels" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        {{- range $allowed }}
        - podSelector:
            matchLabels: {{- include "rollout.labels" (list $ .) | nindent 14 }}
        {{- end }}
{{- end }}
