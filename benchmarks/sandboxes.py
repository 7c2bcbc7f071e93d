"""Commands, starts and memory of sandboxes, in turns with the usual ways of getting them.

scripts/devdocker.sh run python -m benchmarks.sandboxes docker [BUSY]
scripts/devcluster.sh run python -m benchmarks.sandboxes kubernetes [BUSY]
"""

import asyncio
import json
import re
import secrets
import sys
import time
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import numpy as np
import uvloop

from benchmarks.peers import peer_python
from sandboxes.backends.kubernetes.api import Pods
from sandboxes.pool import Order, Pool
from sandboxes.sandbox import Sandbox
from sandboxes.spec import Limits, Spec

IMAGE = "local/base:1"
SPEC = Spec(image=IMAGE)
ROUNDS, STARTS, BUSY_SECONDS, THINK_SECONDS = 6, 8, 6, 0.25
COMMANDS = {
    "echo hi": "echo hi",
    "a program": "ls /etc",
    "20 KB out": "head -c 20000 /var/lib/dpkg/status",
    "1 MB out": "yes | head -c 1000000",
}

Execute = Callable[[str], Awaitable[object]]
Series = Callable[[str, int], Awaitable[list[float]]]
"""Runs a command some number of times, and returns the seconds that each took."""


async def output(*command: str) -> str:
    process = await asyncio.create_subprocess_exec(*command, stdout=PIPE)
    printed, _ = await process.communicate()
    assert process.returncode == 0, command
    return printed.decode()


async def timed(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


def series(execute: Execute) -> Series:
    async def repeat(command: str, repeats: int) -> list[float]:
        return [await timed(execute(command)) for _ in range(repeats)]

    return repeat


def ours(sandbox: Sandbox) -> Execute:
    async def execute(command: str) -> None:
        result = await sandbox.run(command, max_output=2 << 20)
        assert result.head
        assert not result.omitted

    return execute


def docker_exec(sandbox: Sandbox) -> Execute:
    return partial(output, "docker", "exec", sandbox.box, "bash", "-c")


def api_exec(pods: Pods, sandbox: Sandbox) -> Execute:
    """One exec for each command, from this process: the cheapest form that it takes."""

    async def execute(command: str) -> None:
        stream = await pods.execute(sandbox.box, "sandbox", ["bash", "-c", command])
        assert await stream.reader.read()

    return execute


@asynccontextmanager
async def swerex() -> AsyncIterator[tuple[str, Series, Series]]:
    python = peer_python("swerex", "swe-rex==1.4.0", "aiohttp")
    script = Path(__file__).with_name("swerex_peer.py")
    peer = await asyncio.create_subprocess_exec(
        python, "-P", script, IMAGE, stdin=PIPE, stdout=PIPE
    )
    requests, replies = peer.stdin, peer.stdout
    assert requests
    assert replies

    async def repeat(mode: str, command: str, repeats: int) -> list[float]:
        requests.write(json.dumps([mode, command, repeats]).encode() + b"\n")
        return list(json.loads(await replies.readline()))

    try:
        container = json.loads(await replies.readline())
        yield container, partial(repeat, "execute"), partial(repeat, "session")
    finally:
        requests.close()
        await peer.wait()


def report(title: str, samples: dict[str, list[float]], percentile: int = 50) -> None:
    """The first entry is the one that the others are compared with."""
    figures = {name: 1000 * np.percentile(each, percentile) for name, each in samples.items()}
    first = next(iter(figures.values()))
    cells = (f"{name} {ms:.2f} ms ({ms / first:.1f}x)" for name, ms in figures.items())
    print(f"{title}, p{percentile}:", "; ".join(cells), flush=True)


async def commands(ways: dict[str, tuple[Series, int]]) -> None:
    for title, command in COMMANDS.items():
        samples: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(ROUNDS):
            for name, (repeat, repeats) in ways.items():
                samples[name] += await repeat(command, repeats)
        report(title, samples)


async def busy(pool: Pool, count: int, peer: str, theirs: Callable[[Sandbox], Execute]) -> None:
    """Every sandbox runs commands back to back, and then with a model's pause between them."""

    async def loop(execute: Execute, pause: float, offset: float) -> list[float]:
        await asyncio.sleep(pause * offset)
        seconds, end = [], time.monotonic() + BUSY_SECONDS
        while time.monotonic() < end:
            seconds.append(await timed(execute("echo hi")))
            await asyncio.sleep(pause)
        return seconds

    spec = Spec(image=IMAGE, limits=Limits(cpus=0.5, memory_mb=512))
    async with AsyncExitStack() as stack:
        opening = (stack.enter_async_context(pool.open(spec)) for _ in range(count))
        boxes = await asyncio.gather(*opening)
        for pause in (0, THINK_SECONDS):
            samples = {}
            for name, way in {"ours": ours, peer: theirs}.items():
                loops = (loop(way(box), pause, n / count) for n, box in enumerate(boxes))
                samples[name] = [each for part in await asyncio.gather(*loops) for each in part]
            rates = " and ".join(f"{len(each) / BUSY_SECONDS:.0f}" for each in samples.values())
            report(f"{count} busy, {pause} s pauses ({rates} commands a second)", samples, 99)


async def starts(pool: Pool) -> None:
    """From asking for a sealed sandbox to the end of its first command."""

    async def first_command() -> float:
        began = time.perf_counter()
        async with pool.open(SPEC) as sandbox:
            await sandbox.run("echo hi")
            seconds = time.perf_counter() - began
        await asyncio.sleep(0.3)  # for its removal
        return seconds

    samples: dict[str, list[float]] = {"warm": [], "cold": [], "docker run": []}
    for _ in range(STARTS):
        samples["cold"].append(await first_command())
        for _ in range(1000):
            pool.expect([Order(SPEC)])
            await asyncio.sleep(0.05)
            if pool.ready:
                break
        samples["warm"].append(await first_command())
        began = time.perf_counter()
        name = (await output("docker", "run", "-d", IMAGE, "sleep", "600")).strip()
        await output("docker", "exec", name, "bash", "-c", "echo hi")
        samples["docker run"].append(time.perf_counter() - began)
        await output("docker", "rm", "-f", name)
    report("ready", samples)


async def memory(containers: dict[str, str]) -> None:
    for name, container in containers.items():
        pids = (await output("docker", "top", container, "-o", "pid")).split()[1:]
        maps = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
        rss, pss = (sum(map(int, re.findall(rf"\n{key}: +(\d+)", maps))) for key in ("Rss", "Pss"))
        stats = await output("docker", "stats", "--no-stream", "--format={{.MemUsage}}", container)
        print(f"idle, {name}: {stats.split()[0]}, PSS {pss / 1024:.1f}MiB, RSS {rss / 1024:.1f}MiB")


async def on_docker(pool: Pool, count: int) -> None:
    async with pool.open(SPEC) as sandbox, swerex() as (container, execute, session):
        await ours(sandbox)("echo hi")
        await execute("echo hi", 1)
        await memory({"ours": sandbox.box, "SWE-ReX": container})
        await commands(
            {
                "ours": (series(ours(sandbox)), 40),
                "SWE-ReX": (execute, 40),
                "docker exec": (series(docker_exec(sandbox)), 5),
            }
        )
        kept = {"ours": series(ours(sandbox)), "SWE-ReX session": session}
        report(
            "echo hi, with state", {name: await way("echo hi", 20) for name, way in kept.items()}
        )
    await starts(pool)
    await busy(pool, count, "docker exec", docker_exec)


async def on_kubernetes(pool: Pool, count: int) -> None:
    pods = Pods(None)
    async with pool.open(SPEC) as sandbox:
        kubectl = partial(output, "kubectl", "exec", "-c", "sandbox", sandbox.box, "--")
        await commands(
            {
                "ours": (series(ours(sandbox)), 40),
                "API exec": (series(api_exec(pods, sandbox)), 5),
                "kubectl exec": (series(partial(kubectl, "bash", "-c")), 3),
            }
        )
    await busy(pool, count, "API exec", partial(api_exec, pods))
    await pods.close()


async def main(backend: str, count: str = "64") -> None:
    on_cluster, deployment = backend == "kubernetes", f"benchmark-{secrets.token_hex(4)}"
    async with Pool("kubernetes" if on_cluster else "docker", deployment=deployment) as pool:
        await (on_kubernetes if on_cluster else on_docker)(pool, int(count))


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
