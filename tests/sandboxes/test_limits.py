"""The conformance suite for what a box may use, and for boxes that are wrecked or lost."""

import asyncio
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from sandboxes import sandbox as sandbox_module
from sandboxes.errors import SandboxFault, SandboxRefused, SandboxWrecked
from sandboxes.spec import Limits
from tests.support.boxes import BACKENDS, DOCKER, KUBERNETES, LOCAL, on

SMALL = Limits(memory_mb=96, processes=64)


async def test_a_box_has_few_privileges_and_only_loopback(run):
    status = dict(
        line.split(":\t") for line in (await run("cat /proc/self/status")).text.splitlines()
    )
    assert status["NoNewPrivs"] == "1"
    assert int(status["CapBnd"], 16) & ~0xFB == 0
    assert len((await run("cat /proc/net/route")).text.splitlines()) == 1
    assert "localhost" in (await run("cat /etc/hosts")).text
    assert (await run("ls /var/run/secrets/* /var/run/docker.sock 2>/dev/null")).text == ""


async def test_c9_nothing_is_lost_with_many_sandboxes_writing_at_once(pool, target):
    counts = {"local": 100, "docker": 25, "kubernetes": 6}
    count = int(os.environ.get("TEST_SANDBOXES", counts[target.backend]))
    together = asyncio.Barrier(count)

    async def write():
        async with pool.open(target.spec(limits=Limits(cpus=0.4, memory_mb=256))) as sandbox:
            await together.wait()
            return await sandbox.run("seq 20000 >&2", max_output=1 << 20)

    results = await asyncio.gather(*(write() for _ in range(count)))
    assert {result.text for result in results} == {"".join(f"{n}\n" for n in range(1, 20001))}


async def test_c10_killing_everything_leaves_a_working_sandbox(run):
    await run("export BEFORE=1")
    await run("echo x >>count; kill -9 -1")
    assert (await run("cat count; echo $BEFORE")).text == "x\n1\n"


async def test_c10_exhausting_memory_is_the_commands_failure(pool, target):
    async with pool.open(target.spec(limits=SMALL)) as sandbox:
        with suppress(SandboxWrecked):  # some runtimes end the whole container
            result = await sandbox.run("dd if=/dev/urandom of=/dev/null bs=300M count=1")
            assert result.exit_code != 0
            assert (await sandbox.run("echo alive")).text == "alive\n"


@on(LOCAL, DOCKER)
async def test_c10_exhausting_processes_is_reported(pool, target):
    async with pool.open(target.spec(limits=SMALL)) as sandbox:
        result = await sandbox.run("sleep 0.5; for i in $(seq 200); do sleep 60 & done", timeout=2)
        assert "fork" in result.text
        assert (await sandbox.run("echo alive")).text == "alive\n"


async def test_c10_deleting_the_programs_wrecks_a_container_and_is_no_fault(pool, target):
    async with pool.open(target.spec()) as sandbox:
        with suppress(SandboxWrecked):
            await sandbox.run("rm -rf /usr/bin /bin", timeout=20)
        sandbox.detach()
        if target == LOCAL:  # its programs are the host's, and read-only
            assert (await sandbox.run("echo alive")).text == "alive\n"
        else:
            with pytest.raises(SandboxWrecked):
                await sandbox.run("echo alive")


@on(*BACKENDS)
async def test_c10_a_box_that_stops_or_floods_its_shell_cannot_hang_the_host(
    pool, target, monkeypatch
):
    async with pool.open(target.spec()) as sandbox:
        with pytest.raises(SandboxWrecked, match="sent more than"):
            await sandbox.run('head -c 9000000 /dev/zero >"/proc/$PPID/fd/1" # $$')
        await sandbox.run("true")
        monkeypatch.setattr(sandbox_module, "GRACE_SECONDS", 3)
        result = await sandbox.run("kill -STOP $PPID; sleep 60 # $$", timeout=0.2)
        assert result.timed_out


@on(LOCAL)
async def test_a_full_disk_is_the_commands_failure(pool, target):
    async with pool.open(target.spec(limits=Limits(disk_mb=8))) as sandbox:
        assert (await sandbox.run("head -c 20000000 /dev/zero >big")).exit_code != 0
        assert (await sandbox.run("rm big")).exit_code == 0


@on(*BACKENDS)
async def test_c11_a_sandbox_removed_from_outside_is_a_fault(pool, target):
    async with pool.open(target.spec()) as sandbox:
        await sandbox.backend.stop(sandbox.box)
        with pytest.raises(SandboxFault):
            await sandbox.run("sleep 20")


@on(DOCKER, KUBERNETES)
async def test_variables_reach_the_box_as_they_are(pool, target):
    async with pool.open(target.spec(env={"A": "$$ $(PATH)\n'"})) as sandbox:
        assert (await sandbox.run('printf %s "$A"')).text == "$$ $(PATH)\n'"


@on(LOCAL, DOCKER)
async def test_a_declared_volume_is_read_only_and_no_other_can_be_asked_for(target):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        Path(folder, "rows").write_text("data\n")
        async with target.pool(volumes={"set": folder}) as pool:
            async with pool.open(target.spec(volumes={"set": "/data"})) as sandbox:
                assert (await sandbox.run("cat /data/rows")).text == "data\n"
                assert "Read-only" in (await sandbox.run("touch /data/new")).text
            for wish in ({"volumes": {folder: "/data"}}, {"gpus": 1}, {"runtime": "runc"}):
                with pytest.raises(SandboxRefused, match="sandbox_"):
                    await pool.open(target.spec(**wish)).__aenter__()
