{{- if not .Values.postgres.urlSecret }}
{{- $name := printf "%s-postgres" (include "rollout.name" .) }}
{{- $postgres := .Values.postgres }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  ports: [{name: postgres, port: 5432}]
  selector: {{- include "rollout.labels" (list . "postgres") | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "rollout.labels" (list . "postgres") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rollout.labels" (list . "postgres") | nindent 8 }}
    spec:
      {{- include "rollout.placement" (list . $postgres (int $postgres.user)) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: postgres
          image: {{ $postgres.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          {{- include "rollout.unprivileged" . | nindent 10 }}
          command: [bash, -ec]
          args:
            - |
              if [[ ! -e $PGDATA ]]; then
                rm -rf "$PGDATA.new"
                initdb -D "$PGDATA.new" -U rollout -E UTF8 --locale=C -A scram-sha-256 \
                  --pwfile=<(echo "$PASSWORD")
                echo 'host all all all scram-sha-256' >>"$PGDATA.new/pg_hba.conf"
                mv "$PGDATA.new" "$PGDATA"
              fi
              chmod 700 "$PGDATA"
              exec postgres -h '*' -k /tmp "$@"
            - postgres
            {{- range $key, $value := $postgres.settings }}
            - {{ printf "--%s=%v" $key $value | quote }}
            {{- end }}
          env:
            - {name: PGDATA, value: /data/postgres}
            {{- include "rollout.secretVariable" (list "PASSWORD" (include "rollout.secret" .) "postgres-password") | nindent 12 }}
          resources: {{ toJson $postgres.resources }}
          readinessProbe:
            exec: {command: [pg_isready, -q, -h, /tmp, -U, rollout]}
            periodSeconds: 2
            timeoutSeconds: 5
          # On SIGTERM alone it would wait for its clients, which never leave.
          lifecycle: {preStop: {exec: {command: [pg_ctl, stop, -m, fast]}}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $postgres.size }}}}
        {{- with $postgres.storageClass }}
        storageClassName: {{ . }}
        {{- end }}
{{- end }}
