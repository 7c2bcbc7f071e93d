"""What a box's pod looks like, and what its status means."""

import hashlib
from collections.abc import Iterator
from typing import Any

from sandboxes.backends import (
    CAPABILITIES,
    DEFAULT_HELPER_IMAGE,
    DEFAULT_IMAGE,
    DEPLOYMENT,
    Tenant,
    shell_file,
)
from sandboxes.config import Config
from sandboxes.errors import SandboxFault, SandboxRefused, SandboxWrecked
from sandboxes.spec import Spec

Json = dict[str, Any]

MAIN, CLOSER, RELAY_CONTAINER = "sandbox", "close-network", "relay"
IMAGE_LABEL = "sandboxes.image"
IDLE, CLOSE_NETWORK = shell_file("idle.sh"), shell_file("close_network.sh")
# An agent's box is idle most of the time, so it reserves a share of its limits.
CPU_SHARE, SPACE_SHARE = 1 / 40, 1 / 16
HOPELESS = ("InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")
LASTING = ("not found", "unknown", "denied", "unauthorized", "no match")


def manifest(box: str, spec: Spec, tenant: Tenant, config: Config, *, own_workdir: bool) -> Json:
    """With `own_workdir`, the workdir is an empty volume, which any user can write to."""
    image = config.mirrored(spec.image or DEFAULT_IMAGE)
    labels = tenant.labels()
    same_image = {IMAGE_LABEL: hashlib.sha256(image.encode()).hexdigest()[:32]}
    volumes: list[Json] = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
    mounts: list[Json] = [{"name": "shm", "mountPath": "/dev/shm"}]
    if own_workdir:
        volumes.append({"name": "workdir", "emptyDir": {}})
        mounts.append({"name": "workdir", "mountPath": spec.workdir})
    for number, (name, target) in enumerate(spec.volumes.items()):
        claim = {"claimName": config.volumes[name], "readOnly": True}
        volumes.append({"name": f"data-{number}", "persistentVolumeClaim": claim})
        mounts.append({"name": f"data-{number}", "mountPath": target, "readOnly": True})
    idle = ["sh", "-c", IDLE, "sh", spec.workdir, f"{tenant.lifetime:.0f}"]
    main = _container(MAIN, image, idle, CAPABILITIES) | {
        "env": [{"name": name, "value": _literal(value)} for name, value in spec.env.items()],
        "resources": _resources(spec),
        "volumeMounts": mounts,
    }
    closer_image = config.mirrored(config.helper_image) if config.helper_image else image
    closer = _container(CLOSER, closer_image, ["sh", "-c", CLOSE_NETWORK], ["NET_ADMIN"])
    closer["securityContext"]["runAsUser"] = 0
    closer["resources"] = _resources(spec)
    # The scheduler favours nodes that hold an image. This adds those that are still pulling it.
    near = {"labelSelector": {"matchLabels": same_image}, "topologyKey": "kubernetes.io/hostname"}
    preferred = [{"weight": 100, "podAffinityTerm": near}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": box,
            "labels": {DEPLOYMENT: tenant.deployment, **same_image},
            "annotations": labels | {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"},
        },
        "spec": {
            "hostname": "sandbox",
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "activeDeadlineSeconds": max(int(tenant.lifetime), 1),
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
            "runtimeClassName": spec.runtime or config.runtime,
            "nodeSelector": dict(config.node_selector),
            "imagePullSecrets": [{"name": name} for name in config.pull_secrets],
            "affinity": {
                "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
            },
            "initContainers": [closer],
            "containers": [main],
            "volumes": volumes,
        },
    }


def relay_container(tenant: Tenant, config: Config) -> Json:
    image = config.mirrored(config.helper_image or DEFAULT_HELPER_IMAGE)
    container = _container(RELAY_CONTAINER, image, ["sleep", f"{tenant.lifetime:.0f}"], [])
    return container | {"env": [{"name": "RELAY_PIDS", "value": "/tmp"}]}


def started(pod: Json, name: str) -> Json | None:
    """A container's status once it runs. Raises if it never will."""
    for status in _statuses(pod):
        waiting, ended = (status["state"].get(key, {}) for key in ("waiting", "terminated"))
        if status["name"] == name and "running" in status["state"]:
            return status
        reason, message = waiting.get("reason"), waiting.get("message", "")
        if reason in (*HOPELESS, "ErrImagePull", "ImagePullBackOff"):
            lasting = reason in HOPELESS or any(word in message.lower() for word in LASTING)
            kind = SandboxRefused if lasting else SandboxFault
            raise kind(f"cannot use the image {status['image']}: {message or reason}")
        if ended.get("reason") == "StartError":
            raise SandboxRefused(f"cannot run {status['image']}: {ended.get('message')}")
        if status["name"] == CLOSER and ended.get("exitCode") == 1:
            raise SandboxRefused(
                f"{status['image']} could not close the pod's network; "
                "set sandbox_helper_image to an image with sh and python3"
            )
        if status["name"] == name and ended:
            raise SandboxFault(f"the container '{name}' ended: {ended.get('reason')}")
    check(pod)
    return None


def check(pod: Json) -> None:
    """Raise if the pod has ended, by whose doing it was."""
    name, status = pod["metadata"]["name"], pod["status"]
    message = status.get("message", "")
    if "deletionTimestamp" in pod["metadata"]:
        raise SandboxFault(f"the sandbox {name} was deleted")
    # An eviction for the node's sake says "exceeds its request", never "limit".
    if status.get("reason") == "Evicted" and "exceed" in message and "limit" in message:
        raise SandboxWrecked("the sandbox used more disk than its limit")
    for container in status.get("containerStatuses", ()):
        ended = container["state"].get("terminated", {})
        if ended.get("reason") == "OOMKilled":
            raise SandboxWrecked("the sandbox ran out of memory")
        if ended.get("exitCode") in (0, 1, 2):  # at its deadline, the kubelet kills it first
            raise SandboxWrecked("the sandbox's first process failed")
        if ended:
            raise SandboxFault(f"the sandbox {name} ended: {message or ended.get('reason')}")
    if status.get("phase") in ("Failed", "Succeeded"):
        raise SandboxFault(f"the sandbox {name} ended: {message or status.get('reason')}")


def _statuses(pod: Json) -> Iterator[Json]:
    for kind in ("initContainer", "container", "ephemeralContainer"):
        yield from pod["status"].get(f"{kind}Statuses", ())


def _container(name: str, image: str, command: list[str], capabilities: list[str]) -> Json:
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": [_literal(word) for word in command],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"], "add": capabilities},
        },
    }


def _literal(text: str) -> str:
    """Kubernetes would expand $(NAME), and halve $$."""
    return text.replace("$", "$$")


def _resources(spec: Spec) -> Json:
    def amounts(cpu: float, space: float) -> Json:
        return {
            "cpu": f"{max(spec.limits.cpus * cpu * 1000, 1):.0f}m",
            "memory": f"{spec.limits.memory_mb * space:.0f}Mi",
            "ephemeral-storage": f"{spec.limits.disk_mb * space:.0f}Mi",
        }

    gpus = {"nvidia.com/gpu": str(spec.gpus)} if spec.gpus else {}
    return {"limits": amounts(1, 1) | gpus, "requests": amounts(CPU_SHARE, SPACE_SHARE)}
