"""Runs functions in other processes, under a time limit.

The policy writes what parsers and the algebra library read, and can make them run for ever. A
thread cannot be stopped, and `multiprocessing` would import the user's main script again.
"""

import asyncio
import os
import pickle
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self, TypeVar

from rollout.records.errors import Fault

T = TypeVar("T")

SIZE = struct.Struct(">Q")


class Apart:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(min(os.cpu_count() or 1, 4))
        self._idle: list[asyncio.subprocess.Process] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*map(_end, self._idle))

    async def call(self, function: Callable[..., T], *arguments: object, seconds: float) -> T:
        """Call a module's function. Raises what it raises, or `TimeoutError`."""
        async with self._slots:
            process = self._idle.pop() if self._idle else await _start()
            try:
                await _exchange(process, (callable, (function,)))  # imports are not timed
                async with asyncio.timeout(seconds):
                    value, error = await _exchange(process, (function, arguments))
            except BaseException:
                await _end(process)
                raise
            self._idle.append(process)
        if error:
            raise error
        result: T = value
        return result


async def _start() -> asyncio.subprocess.Process:
    try:
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", __file__),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,
        )
    except OSError as error:
        raise Fault(f"a grading process cannot start: {error}") from error


async def _end(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()


async def _exchange(process: asyncio.subprocess.Process, request: object) -> Any:
    assert process.stdin
    assert process.stdout
    try:
        process.stdin.write(pickle.dumps(request))
        (size,) = SIZE.unpack(await process.stdout.readexactly(SIZE.size))
        return pickle.loads(await process.stdout.readexactly(size))
    except (asyncio.IncompleteReadError, OSError, RuntimeError) as error:
        raise Fault(f"a grading process ended: {error}") from error


def _serve() -> None:
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # some parsers print
    while requests.peek():
        try:
            function, arguments = pickle.load(requests)
            reply = pickle.dumps((function(*arguments), None))
        except Exception as error:
            reply = pickle.dumps((None, error))
        replies.write(SIZE.pack(len(reply)) + reply)
        replies.flush()


if __name__ == "__main__":
    _serve()
