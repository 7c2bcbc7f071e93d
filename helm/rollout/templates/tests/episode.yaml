{{- $name := include "rollout.name" . }}
# Plays one short episode through the servers, a worker, an engine and a sandbox.
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "rollout.placement" (list . .Values.server 10001) | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: test
      {{- include "rollout.image" . | nindent 6 }}
      command: [bash, -ec]
      args:
        - |
          echo '{"prompt": "Say hello."}' >/tmp/tasks.jsonl
          name=helm-test-$RANDOM
          rollout run /tmp/tasks.jsonl --name $name --max-turns 1 --max-tokens 16
          rollout delete $name
      env:
        - {name: ROLLOUT_SERVER, value: "{{ $name }}:50051"}
        - {name: ROLLOUT_TLS_CA, value: /etc/tls/ca.crt}
        {{- include "rollout.secretVariable" (list "ROLLOUT_TOKEN" (include "rollout.secret" .) "admin-token") | nindent 8 }}
      volumeMounts: [{name: tls, mountPath: /etc/tls}, {name: tmp, mountPath: /tmp}]
  volumes:
    - {name: tmp, emptyDir: {}}
    - name: tls
      secret:
        secretName: {{ include "rollout.tlsSecret" . }}
        items: [{key: ca.crt, path: ca.crt}]
