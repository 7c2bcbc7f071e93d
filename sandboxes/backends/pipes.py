"""A stream to a process of the host, which joins the network of a box."""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE

from sandboxes.backends import READ_AHEAD, RELAY, Stream
from sandboxes.errors import SandboxRefused


async def python_beside(pid: int, *namespaces: str) -> Stream:
    """Start this Python in the given namespaces of a process. It ends when its input does."""
    try:
        process = await asyncio.create_subprocess_exec(
            *("nsenter", f"--target={pid}", "--preserve-credentials", *namespaces),
            *(sys.executable, *RELAY),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            limit=READ_AHEAD,
            start_new_session=True,
        )
    except FileNotFoundError:
        raise SandboxRefused("the relay needs nsenter: install util-linux") from None
    assert process.stdin
    assert process.stdout
    return Stream.over(process.stdout, process.stdin.transport)
