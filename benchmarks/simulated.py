"""Sandboxes that only take time, for benchmarks of more episodes than a machine could hold."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from types import SimpleNamespace

from sandboxes.pool import Pool
from sandboxes.sandbox import Result, Sandbox
from sandboxes.seal.evidence import Evidence
from sandboxes.spec import Spec


def simulated_pool(start: float, command: float = 0, files: Mapping[str, str] = {}) -> type[Pool]:
    """`start` and `command` are in seconds. The only command is `cat` of one of the files."""

    class SimulatedSandbox(Sandbox):
        async def run(self, line: str, **_: object) -> Result:
            await asyncio.sleep(command)
            return Result(0, files[line.removeprefix("cat ")].encode())

    class SimulatedPool(Pool):
        @asynccontextmanager
        async def open(self, spec: Spec, **_: object) -> AsyncIterator[Sandbox]:
            await asyncio.sleep(start)
            sandbox = SimulatedSandbox(SimpleNamespace(name="simulated", durable=True), "box", spec)
            sandbox.evidence = Evidence(proved=("nothing, being simulated",))
            yield sandbox

    return SimulatedPool
