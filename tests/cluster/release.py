"""The chart on a real cluster. `make test-cluster` builds the images and runs these, in order."""

import base64
import json
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from rollout import Client
from rollout.records.errors import Denied
from tests.support.engine import ScriptedEngine, bash, in_order
from tests.support.models import tokenizer_of
from tests.support.service import assert_exact, eventually
from tests.support.stall import Stall

pytestmark = pytest.mark.timeout(1800)

CHART = str(Path(__file__).parents[2] / "helm" / "rollout")
IMAGE, PATIENCE = "local/rollout/service:test", 900
COUNTED = {
    "prompt": "Count.",
    "limits": {"cpus": 0.5, "memory_mb": 256, "disk_mb": 256},
    "grader": {"kind": "script", "command": 'test "$(cat ran)" = abc'},
}
COUNT = in_order(*(bash(f"printf {letter} >>ran") for letter in "abc"), "Done.")


def shell(*command, stdin=None, check=True):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert not (check and done.returncode), f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout if check else done.stdout + done.stderr


class Release:
    def __init__(self, namespace, values, engine, folder):
        self.namespace, self.sandboxes = namespace, f"{namespace}-r-sandboxes"
        self.values, self.engine, self._folder = values, engine, folder

    def kubectl(self, *arguments, **options):
        return shell("kubectl", "-n", self.namespace, *arguments, **options)

    def helm(self, *arguments, **options):
        return shell("helm", "-n", self.namespace, *arguments, **options)

    def upgrade(self, *flags):
        wait = ("--wait", "--timeout", f"{PATIENCE}s")
        self.helm("upgrade", "-i", "r", CHART, "-f-", *wait, *flags, stdin=json.dumps(self.values))

    def secret(self, name, key):
        data = json.loads(self.kubectl("get", "secret", name, "-ojson"))["data"]
        return base64.b64decode(data[key]).decode()

    def client(self, role):
        (authority := self._folder / "ca.crt").write_text(self.secret("r-tls", "ca.crt"))
        token = role and self.secret("r", f"{role}-token")
        return Client(f"r.{self.namespace}.svc.cluster.local:50051", token=token, tls_ca=authority)

    def pods(self, component):
        labels = f"app.kubernetes.io/component={component}"
        return self.kubectl("get", "pods", "-l", labels, "-oname").split()

    def sql(self, query):
        psql = f"PGPASSWORD=$PASSWORD psql -h /tmp -U rollout -d postgres -Atc {json.dumps(query)}"
        return self.kubectl("exec", "r-postgres-0", "--", "bash", "-c", psql).split()


def volume(name, path):
    spec = {
        "capacity": {"storage": "100Gi"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": name,
        "hostPath": {"path": path},
    }
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": spec,
    }


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    model, namespace = Path(os.environ["TEST_MODEL"]), f"test-{secrets.token_hex(3)}"
    engine = ScriptedEngine(tokenizer_of(model), COUNT)
    engine.host = shell("kubectl", "get", "nodes", "-ojsonpath={..addresses[0].address}")
    small = {"resources": {"requests": {"cpu": "10m", "memory": "128Mi"}}}
    with ExitStack() as stack:
        stack.enter_context(engine)
        os.chown(data := tempfile.mkdtemp(prefix="rollout-postgres-", dir="/var/tmp"), 10001, 10001)
        stack.callback(shutil.rmtree, data)
        shell("kubectl", "create", "-f-", stdin=json.dumps(volume(namespace, data)))
        stack.callback(shell, "kubectl", "delete", "pv", namespace)
        shell("kubectl", "create", "namespace", namespace)
        stack.callback(shell, "kubectl", "delete", "namespace", namespace)
        values = {
            "model": "/model",
            "image": IMAGE,
            "volumes": [{"name": "model", "hostPath": {"path": str(model)}}],
            "volumeMounts": [{"name": "model", "mountPath": "/model", "readOnly": True}],
            "settings": {"concurrency": 2, "sandbox_warm": 0},
            "server": small | {"replicas": 1},
            "workers": small | {"min": 2, "drainSeconds": 0},
            "ray": small,
            "engine": {"urls": [engine.url]},
            "postgres": small | {"image": IMAGE, "user": 10001, "storageClass": namespace},
            "sandboxes": {"image": "local/rollout/sandbox:test"},
        }
        release = Release(namespace, values, engine, tmp_path_factory.mktemp("release"))
        stack.callback(release.helm, "uninstall", "r", check=False)
        stack.callback(lambda: print(release.kubectl("get", "pods,events", check=False)))
        release.upgrade()
        yield release


def test_the_defaults_are_valid_objects_that_expose_only_the_servers():
    rendered = shell("helm", "template", "r", CHART, "--set", "model=m")
    shell("kubectl", "apply", "--dry-run=client", "--validate=strict", "-f-", stdin=rendered)
    objects = {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(rendered) if o}
    (vllm,) = objects["StatefulSet", "r-engine"]["spec"]["template"]["spec"]["containers"]
    assert {"--enable-scale-out", "--logprobs-mode=processed_logprobs"} <= set(vllm["args"])
    assert vllm["resources"]["limits"] == {"nvidia.com/gpu": 1}
    guarded = {name for kind, name in objects if kind == "NetworkPolicy"}
    assert guarded == {"r-engine", "r-head", "r-worker", "r-postgres", "deny-all"}
    kuberay = shell("helm", "template", "r", CHART, "--set", "model=m,ray.kuberay=true")
    assert "kind: RayCluster" in kuberay
    assert "replica" in shell("helm", "template", CHART, "--set", "server.replica=1", check=False)


def test_a_trainer_pulls_a_batch_and_an_admin_reads_the_leakage_report(release):
    release.helm("test", "r", "--timeout", f"{PATIENCE}s")
    release.engine.log.clear()
    with release.client(None) as stranger, pytest.raises(Denied):
        stranger.runs()
    with release.client("trainer") as trainer, release.client("admin") as admin:
        (batch,) = trainer.submit([COUNTED], samples=2, name="first").batches()
        assert [episode.reward for episode in batch.episodes] == [1, 1]
        assert_exact(batch.episodes, release.engine)
        with pytest.raises(Denied):
            trainer.audits.of("first")
        assert [each.verdict for each in admin.audits.of("first")] == ["clean", "clean"]


def test_the_service_reaches_no_further_than_plain_pods_in_the_sandbox_namespace(release):
    service = f"--as=system:serviceaccount:{release.namespace}:r"
    for namespace, asked in [(release.namespace, "pods"), (release.sandboxes, "secrets")]:
        answer = shell(
            "kubectl", "auth", "can-i", "get", asked, "-n", namespace, service, check=False
        )
        assert answer.strip() == "no"
    plain = {"name": "c", "image": IMAGE}
    refused = {
        "shares no namespace": {"hostPID": True},
        "no service-account token": {"automountServiceAccountToken": True},
        "mounts only": {"volumes": [{"name": "v", "hostPath": {"path": "/nowhere"}}]},
        "not privileged": {"containers": [plain | {"securityContext": {"privileged": True}}]},
        "no port": {"containers": [plain | {"ports": [{"containerPort": 80, "hostPort": 80}]}]},
        "created": {},
    }
    for answer, asked in refused.items():
        spec = {"automountServiceAccountToken": False, "containers": [plain]} | asked
        pod = json.dumps(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}
        )
        create = ("create", "--dry-run=server", "-n", release.sandboxes, service, "-f-")
        assert answer in shell("kubectl", *create, stdin=pod, check=False)


def test_episodes_go_on_in_the_middle_through_a_lost_worker_pod_and_an_upgrade(release):
    engine, token = release.engine, release.secret("r", "admin-token")
    engine.log.clear()
    with release.client("trainer") as trainer:
        engine.script = first = Stall(COUNT, lambda asked: asked.turn == 1)
        run = trainer.submit([COUNTED], samples=4, max_attempts=1)
        first.wait_for(4, PATIENCE)
        engine.script = second = Stall(COUNT, lambda asked: asked.turn == 2)
        release.kubectl("delete", release.pods("worker")[0], "--grace-period=1")
        first.released.set()
        second.wait_for(4, PATIENCE)

        old = {*release.pods("worker"), *release.pods("head"), *release.pods("server")}
        engine.script = COUNT
        release.upgrade("--set", "settings.concurrency=3")
        (batch,) = run.batches()
        assert [episode.reward for episode in batch.episodes] == [1] * 4
        assert [episode.usage.turns for episode in batch.episodes] == [4] * 4
        assert not old & set(release.pods("worker"))
    assert release.sql("SELECT count(*) FROM episodes WHERE takeovers > 0 AND faults = 0") == ["4"]
    assert release.secret("r", "admin-token") == token


def test_uninstalling_during_a_run_leaves_no_sandbox(release):
    release.engine.script = stall = Stall(COUNT, lambda asked: True)
    with release.client("trainer") as trainer:
        trainer.submit([COUNTED])
    stall.wait_for(1, PATIENCE)
    assert shell("kubectl", "get", "pods", "-n", release.sandboxes, "-oname")
    release.helm("uninstall", "r")
    eventually(lambda: release.sandboxes not in shell("kubectl", "get", "namespaces"), PATIENCE)
