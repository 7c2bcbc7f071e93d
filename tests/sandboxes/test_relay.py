"""The conformance suite for the relay."""

import asyncio
import hashlib
import random

import pytest

from sandboxes.backends import docker
from sandboxes.errors import SandboxRefused
from tests.support.boxes import BACKENDS, BUSYBOX, DOCKER, on, record_streams, until

PORT = 8123
MANY = f"""
import concurrent.futures, hashlib, socket
stalled = socket.create_connection(("127.0.0.1", {PORT}))
stalled.sendall(b"-1\\n")
def fetch(seed):
    with socket.create_connection(("localhost", {PORT})) as connection:
        connection.sendall(b"%d\\n" % seed + bytes(500_000))
        connection.shutdown(socket.SHUT_WR)
        return hashlib.md5(connection.makefile("rb").read()).hexdigest()
print(*concurrent.futures.ThreadPoolExecutor(8).map(fetch, range(16)))
"""


async def greet(reader, writer):
    writer.write(b"hello " + await reader.readline())


async def ask(box):
    bash = f"exec 3<>/dev/tcp/127.0.0.1/{PORT} && echo box >&3 && cat <&3"
    command = f"echo box | nc 127.0.0.1 {PORT}" if box.spec.image == BUSYBOX else bash
    return (await box.run(command, timeout=20)).text


async def test_the_port_reaches_the_handler_only_while_it_is_open(box):
    for _ in range(2):
        async with box.listen(PORT, greet):
            assert await ask(box) == "hello box\n"
        assert "refused" in await ask(box)


@on(*BACKENDS)
async def test_connections_are_exact_and_a_stalled_one_holds_up_nothing(box):
    flooded = 0

    async def serve(reader, writer):
        nonlocal flooded
        seed = int(await reader.readline())
        while seed < 0:
            writer.write(bytes(1 << 16))
            await writer.drain()
            flooded += 1 << 16
        writer.write(random.Random(seed).randbytes(len(await reader.read())))

    await box.write({"many.py": MANY})
    async with box.listen(PORT, serve):
        result = await box.run("python3 /workspace/many.py")
    expected = [hashlib.md5(random.Random(n).randbytes(500_000)).hexdigest() for n in range(16)]
    assert result.text.split() == expected
    assert flooded < 32 << 20


@on(*BACKENDS)
async def test_the_relay_outlives_the_boxs_processes_and_its_own_stream(box, monkeypatch):
    streams = record_streams(monkeypatch, box.backend, "beside")

    async def answers():
        return len(streams) > 1 and await ask(box) == "hello box\n"

    async with box.listen(PORT, greet):
        await box.quiesce()
        assert await ask(box) == "hello box\n"
        streams[0].close()
        await until(answers)


@on(DOCKER)
async def test_a_sidecar_serves_where_the_host_cannot_join_the_network(target, monkeypatch):
    monkeypatch.setattr(docker, "_can_enter", lambda _: False)
    async with target.pool() as pool:
        async with pool.open(target.spec(image=BUSYBOX)) as box, box.listen(PORT, greet):
            assert await ask(box) == "hello box\n"

        async def all_removed():
            return not await box.backend.boxes()

        await until(all_removed)


@on(DOCKER)
async def test_a_port_that_is_taken_is_refused(box):
    async with box.listen(PORT, greet):
        with pytest.raises(SandboxRefused, match="in use"):
            await asyncio.wait_for(box.listen(PORT, greet).__aenter__(), 60)
