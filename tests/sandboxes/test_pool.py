"""The conformance suite for a box's life: taking over, warming, removal and reaping."""

import asyncio
import secrets
from contextlib import suppress

import pytest

from sandboxes import pool as pool_module
from sandboxes.errors import SandboxFault, SandboxRefused
from sandboxes.pool import InUse, Order
from tests.support.boxes import BACKENDS, CONTAINERS, LOCAL, on, until


def using(owners=(), handles=()):
    async def in_use():
        return InUse(owners, handles)

    return in_use


async def warm(pool, *orders):
    async def ready():
        pool.expect(orders)
        return pool.ready == min(len(orders), pool.config.warm)

    await until(ready)


async def emptied(backend):
    async def empty():
        return not await backend.boxes()

    await until(empty)


@on(*CONTAINERS)
async def test_another_process_takes_over_a_box_and_its_running_command(target):
    deployment, spec = secrets.token_hex(4), target.spec()
    command = "echo x >>count; until [ -e go ]; do sleep 0.05; done; export DONE=1; echo ended"
    async with target.pool(deployment) as first, first.open(spec) as sandbox:
        running = asyncio.create_task(sandbox.run(command, id="call"))
        await sandbox.run("until [ -e count ]; do sleep 0.05; done")
        running.cancel()
        sandbox.keep, handle = True, sandbox.handle
    async with target.pool(deployment) as second:
        async with second.attach(handle, spec) as sandbox:
            await sandbox.write({"go": ""})
            assert (await sandbox.run(command, id="call")).text == "ended\n"
            assert (await sandbox.run("cat count; echo $DONE")).text == "x\n1\n"
        await emptied(sandbox.backend)
        with pytest.raises(SandboxFault):
            await second.attach(handle, spec).__aenter__()


@on(*BACKENDS)
async def test_c12_cancelling_at_any_moment_of_a_start_leaves_nothing(target):
    async def use(pool):
        async with pool.open(target.spec(setup="sleep 600")):
            pass

    deployment = secrets.token_hex(4)
    async with target.pool(deployment) as pool:
        async with pool.open(target.spec()) as sandbox:
            backend = sandbox.backend
        for pause in (0, 0.001, 0.005, 0.02, 0.05, 0.1, 0.3):
            task = asyncio.create_task(use(pool))
            await asyncio.sleep(pause)
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
        await emptied(backend)
    async with target.pool(deployment) as later:
        assert await later.reap(using()) == []


@on(*CONTAINERS)
async def test_the_reaper_removes_only_its_deployments_unused_boxes(target):
    deployment = secrets.token_hex(4)
    async with (
        target.pool(deployment) as owner,
        target.pool(deployment) as reaper,
        target.pool() as stranger,
        owner.open(target.spec()) as sandbox,
    ):
        assert await owner.reap(using()) == []
        assert await reaper.reap(using(owners={owner.owner})) == []
        assert await reaper.reap(using(handles={sandbox.handle})) == []
        assert await stranger.reap(using()) == []
        assert await reaper.reap(using()) == [sandbox.handle]
        await emptied(sandbox.backend)


@on(LOCAL)
async def test_a_box_that_was_left_or_is_past_its_deadline_is_reaped_by_its_owner(target):
    async with target.pool() as pool:
        async with pool.open(target.spec()) as sandbox:
            sandbox.keep = True
        assert await until(lambda: pool.reap(using({pool.owner}))) == [sandbox.handle]
    async with target.pool(lifetime=0.1) as pool, pool.open(target.spec()) as sandbox:
        assert await until(lambda: pool.reap(using(handles={sandbox.handle}))) == [sandbox.handle]


@on(LOCAL)
async def test_a_warm_box_is_used_once_and_only_for_its_order(target):
    spec = target.spec(files={"a": "1"})
    async with target.pool(warm=2) as pool:
        await warm(pool, *[Order(spec)] * 3)
        async with pool.open(spec, sealed=False), pool.open(target.spec()):
            assert pool.ready == 2
        for left in (1, 0):
            async with pool.open(spec) as sandbox:
                assert pool.ready == left
                assert (await sandbox.run("ls; touch used")).text == "a\n"


@on(LOCAL)
async def test_a_warm_box_that_was_lost_or_is_unwanted_goes(target, monkeypatch):
    async with target.pool() as pool:
        async with pool.open(target.spec()) as sandbox:
            backend = sandbox.backend
        await emptied(backend)
        await warm(pool, Order(target.spec()))
        await backend.stop((await backend.boxes())[0].name)
        async with pool.open(target.spec()) as sandbox:
            assert (await sandbox.run("echo new")).text == "new\n"
        await warm(pool, Order(target.spec()))
        monkeypatch.setattr(pool_module, "UNWANTED_SECONDS", 0)
        pool.expect([])
        await emptied(backend)


@on(LOCAL)
async def test_a_warm_boxs_failure_reaches_its_user(target):
    spec = target.spec(setup="echo broken; exit 1")
    async with target.pool() as pool:
        await warm(pool, Order(spec))
        with pytest.raises(SandboxRefused, match="broken"):
            await pool.open(spec).__aenter__()


@on(LOCAL)
async def test_agents_wait_for_capacity_and_graders_never_wait_for_agents(target):
    async def second_agent():
        async with pool.open(target.spec()):
            pass

    async with target.pool(capacity=1) as pool:
        async with pool.open(target.spec()):
            waiting = asyncio.create_task(second_agent())
            async with pool.open(target.spec(), sealed=False) as grader:
                await grader.run("sleep 0.2")
            assert not waiting.done()
        await waiting
