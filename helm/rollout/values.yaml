# The policy: a name on the Hugging Face Hub, or a folder under one of `volumeMounts`.
model: ""

# Built by images/build.sh.
image: rollout/service:0.1.0
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Any key of docs/configuration.md, for servers and workers. Secrets belong in `env`.
settings:
  concurrency: 64
  engine_patience: 1800 # long enough for an engine to load its weights again
  log_format: json
  log_level: info

# For servers, workers and engines: HF_TOKEN, say, or a volume of models.
env: []
volumes: []
volumeMounts: []

# A ReadWriteMany claim that trainers write checkpoints to. Servers and engines see it here.
checkpoints:
  claim: ""
  path: /checkpoints

secrets:
  # A Secret of your own in place of the generated one, as Argo CD needs. Its keys: admin-token,
  # trainer-token, monitor-token, ray-token, engine-api-key, postgres-password.
  existing: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt. Without one, the chart makes its own authority.
  existing: ""
  # More names for the generated certificate.
  hosts: []

server:
  replicas: 2
  serviceType: ClusterIP
  serviceAnnotations: {}
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  nodeSelector: {}
  tolerations: []

workers:
  # One worker a pod. Without KubeRay there are always `min` of them.
  min: 2
  max: 16
  # How long a pod that is told to stop plays on before it hands its episodes over.
  drainSeconds: 30
  resources:
    requests: {cpu: "1", memory: 4Gi}
  nodeSelector: {}
  tolerations: []

ray:
  # A RayCluster, whose pods follow the queue, in place of a plain head and workers.
  kuberay: false
  resources:
    requests: {cpu: 500m, memory: 2Gi}
  nodeSelector: {}
  tolerations: []

engine:
  # vLLM servers of your own. The chart then starts none.
  urls: []
  # A Secret whose key `engine-api-key` is their --api-key.
  apiKeySecret: ""
  image: vllm/vllm-openai:v0.33.0
  replicas: 1
  gpus: 1 # for each replica, as tensor parallelism
  args: []
  resources: {}
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

postgres:
  # A Secret whose key `url` names a Postgres of your own. The chart then starts none.
  urlSecret: ""
  # Any image with initdb and postgres on its PATH, and a user of it.
  image: postgres:18
  user: 999
  size: 100Gi
  storageClass: ""
  settings:
    max_connections: 1000
    shared_buffers: 1GB
    max_wal_size: 8GB
    jit: "off"
  resources:
    requests: {cpu: "1", memory: 4Gi}
  nodeSelector: {}
  tolerations: []

sandboxes:
  # Made by the chart, and deleted with it. By default NAMESPACE-RELEASE-sandboxes.
  namespace: ""
  # For tasks that name none.
  image: rollout/sandbox:0.1.0
  quota:
    pods: 2000
