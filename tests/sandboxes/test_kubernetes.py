"""What is particular to pods."""

import asyncio
import json
from dataclasses import replace

import pytest

from sandboxes import pool as pool_module
from sandboxes.backends.kubernetes import pod
from sandboxes.config import Config
from sandboxes.errors import SandboxFault, SandboxRefused, SandboxWrecked
from sandboxes.pool import Order, Pool
from tests.support.boxes import BASE, BUSYBOX, KUBERNETES, kubernetes_namespace, on, shell, until


@pytest.mark.parametrize("image", [BASE, BUSYBOX])
@on(KUBERNETES)
async def test_the_tasks_own_image_can_close_the_network_and_cannot_open_it(target, image):
    async with (
        Pool("kubernetes", Config(namespace=target.namespace)) as pool,
        pool.open(target.spec(image=image)) as sandbox,
    ):
        await sandbox.run("ip link set eth0 up")
        assert (await sandbox.run("cat /sys/class/net/eth0/operstate")).text == "down\n"


@on(KUBERNETES)
async def test_a_namespace_that_forbids_closing_the_network_refuses_the_task(target):
    with kubernetes_namespace() as name:
        shell("kubectl", "label", "namespace", name, "pod-security.kubernetes.io/enforce=baseline")
        async with replace(target, namespace=name).pool() as pool:
            with pytest.raises(SandboxRefused, match="network cannot be closed"):
                await pool.open(target.spec()).__aenter__()


@on(KUBERNETES)
async def test_an_image_that_cannot_be_used_is_named(pool, target):
    with pytest.raises(SandboxRefused, match="Not-An-Image"):
        await pool.open(target.spec(image="local/Not-An-Image")).__aenter__()


@on(KUBERNETES)
async def test_warm_pods_give_way_to_one_that_waits_for_the_quota(target, monkeypatch):
    monkeypatch.setattr(pool_module, "UNWANTED_SECONDS", 0.5)

    async def grade():
        async with pool.open(target.spec(), sealed=False) as sandbox:
            return (await sandbox.run("echo graded")).text

    async def warming(condition):
        pool.expect([Order(target.spec())])
        return condition()

    async def quota_is_counted():
        return json.loads(shell("kubectl", "-n", name, "get", "quota/one", "-ojson"))["status"]

    with kubernetes_namespace() as name:
        shell("kubectl", "-n", name, "create", "quota", "one", "--hard=pods=1")
        await until(quota_is_counted)
        async with replace(target, namespace=name).pool() as pool:
            await until(lambda: warming(lambda: pool.ready))
            grading = asyncio.create_task(grade())
            await until(lambda: warming(grading.done))
            assert grading.result() == "graded\n"


def ended(**state):
    return {"containerStatuses": [{"state": {"terminated": state}}]}


def evicted(message):
    return {"phase": "Failed", "reason": "Evicted", "message": message}


@pytest.mark.parametrize(
    ("status", "blame"),
    [
        (ended(reason="OOMKilled", exitCode=137), SandboxWrecked),
        (ended(reason="Completed", exitCode=0), SandboxWrecked),  # its `sleep` was replaced
        (ended(reason="Error", exitCode=137), SandboxFault),
        (
            evicted("Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."),
            SandboxWrecked,
        ),
        (evicted("The node was low on resource: memory."), SandboxFault),
    ],
)
def test_the_end_of_a_pod_is_blamed_on_its_cause(status, blame):
    with pytest.raises(blame):
        pod.check({"metadata": {"name": "box"}, "status": status})
