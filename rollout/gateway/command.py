"""A harness that is a command in the sealed sandbox, and reaches the gateway through the relay."""

import asyncio
import shlex
from contextlib import closing
from functools import partial

from rollout.agents.scene import Scene
from rollout.gateway.hosted import LOOPBACK, Door, GaveUp, host, prompt_of
from rollout.records.episode import Ending
from rollout.records.errors import InvalidInput
from sandboxes.relay import copy

PORT = 28417  # in the sandbox
MAX_PROMPT_BYTES = 131_000  # Linux takes at most 128 KiB in one variable


class CommandHarness:
    resumable = False

    async def __call__(self, scene: Scene) -> Ending:
        return await host(scene, partial(_run, scene))


async def _run(scene: Scene, door: Door) -> None:
    options, prompt = scene.options, prompt_of(scene)
    if not options.harness:
        raise InvalidInput("the agent 'harness' needs a command; give one with --harness")
    if "\0" in prompt or len(prompt.encode()) > MAX_PROMPT_BYTES:
        raise InvalidInput(
            f"ROLLOUT_PROMPT cannot hold a NUL or more than {MAX_PROMPT_BYTES:,} bytes; "
            "put the text in one of the task's files"
        )
    variables = {
        "OPENAI_BASE_URL": f"{door.url(PORT)}/v1",
        "OPENAI_API_KEY": door.key,
        "ANTHROPIC_BASE_URL": door.url(PORT),
        "ANTHROPIC_API_KEY": door.key,
        "ROLLOUT_PROMPT": prompt,
    }
    exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    seconds = options.max_seconds + options.command_timeout
    async with scene.sandbox.listen(PORT, partial(_forward, door.port)):
        result = await scene.sandbox.run(
            f"export {exports}\n{options.harness}",
            session="harness",
            timeout=seconds,
            max_output=2000,
        )
    if result.timed_out:
        raise GaveUp(f"the budget of {options.max_seconds:g} seconds is spent")
    if result.exit_code or not scene.collector.log.turns:
        raise GaveUp(f"the harness exited with {result.exit_code}: {result.text.strip()}")


async def _forward(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    replies, requests = await asyncio.open_connection(LOOPBACK, port)
    with closing(requests):
        await asyncio.gather(copy(reader, requests), copy(replies, writer))
