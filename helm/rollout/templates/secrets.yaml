{{- $name := include "rollout.name" . }}
{{- if not .Values.secrets.existing }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  # Postgres's volume outlives the release, and is of no use without its password.
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- range list "admin-token" "trainer-token" "monitor-token" "ray-token" "engine-api-key" "postgres-password" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) }}
  {{- end }}
{{- end }}
{{- if not .Values.tls.existing }}
{{- $inside := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := concat (list $name $inside (printf "%s.svc" $inside) (printf "%s.svc.cluster.local" $inside) "localhost") .Values.tls.hosts }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "rollout.tlsSecret" .)).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "rollout.tlsSecret" . }}
type: kubernetes.io/tls
data:
  {{- if eq (get $kept "hosts") (toJson $hosts | b64enc) }}
  {{- toYaml $kept | nindent 2 }}
  {{- else }}
  {{- $ca := "" }}
  {{- if hasKey $kept "ca.key" }}{{/* new names, under the authority that clients already trust */}}
  {{- $ca = buildCustomCert (get $kept "ca.crt") (get $kept "ca.key") }}
  {{- else }}
  {{- $ca = genCA (printf "%s authority" $name) 3650 }}
  {{- end }}
  {{- $cert := genSignedCert $name (list "127.0.0.1") $hosts 3650 $ca }}
  hosts: {{ toJson $hosts | b64enc }}
  ca.crt: {{ b64enc $ca.Cert }}
  ca.key: {{ b64enc $ca.Key }}
  tls.crt: {{ b64enc $cert.Cert }}
  tls.key: {{ b64enc $cert.Key }}
  {{- end }}
{{- end }}
