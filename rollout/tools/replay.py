"""Records the results of outside tools, and serves them again."""

import asyncio
import hashlib
from dataclasses import replace
from functools import partial
from typing import Any, Self

from msgspec import json, msgpack
from pydantic_core import to_jsonable_python

from rollout.records.errors import NotFound
from rollout.store import recordings
from rollout.store.database import Database
from rollout.store.recordings import Slot
from rollout.tools.tool import Call, Observation, Tool


class Recorder:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._in_flight: dict[Slot, asyncio.Task[Observation]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._in_flight.values():
            task.cancel()
        await asyncio.gather(*self._in_flight.values(), return_exceptions=True)

    def wrap(self, tool: Tool) -> Tool:
        return replace(tool, function=partial(self._call, tool)) if tool.outside else tool

    async def _call(self, tool: Tool, call: Call, /, **arguments: Any) -> Observation:
        options = call.options
        if options.tool_replay == "off" and not tool.concurrent:  # it may have effects
            return await tool.observe(call, arguments)
        given = [tool.schema.name, arguments, sorted(options.blocked_sites), options.max_output]
        text = json.encode(to_jsonable_python(given), order="sorted")
        digest = hashlib.sha256(text).digest()
        slot = Slot(options.recording, digest, call.lease.run.id, options.tool_replay == "record")
        # Runs share a call only where one would read what the other recorded.
        key = slot._replace(run_id=0) if options.tool_replay == "auto" else slot
        if not (task := self._in_flight.get(key)):
            task = self._in_flight[key] = asyncio.create_task(
                self._serve(tool, call, arguments, slot)
            )
            task.add_done_callback(lambda _: self._in_flight.pop(key))
        return await asyncio.shield(task)  # one episode's cancellation is not the others'

    async def _serve(
        self, tool: Tool, call: Call, arguments: dict[str, Any], slot: Slot
    ) -> Observation:
        if (mode := call.options.tool_replay) == "off":
            return await tool.observe(call, arguments)
        output = await self._database.transact(recordings.find, slot)
        if output is None and mode == "replay":
            raise NotFound(
                f"the recording '{slot.name}' has no result of {tool.schema.name} for "
                f"{str(arguments)[:200]}; `--tool-replay auto` would fetch it"
            )
        if output is None:
            seen = msgpack.encode(await tool.observe(call, arguments))
            output = await self._database.transact(recordings.keep, slot, seen)
        return msgpack.decode(output, type=Observation)
