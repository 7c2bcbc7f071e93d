"""A session that lives in a worker, on a loopback port of its own, for as long as its harness."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from rollout.agents.scene import Scene
from rollout.gateway.routes import PREFIX, closed, new_key, routes
from rollout.gateway.session import Session
from rollout.records.episode import Ending
from rollout.records.errors import InvalidInput
from rollout.store.access import digest_of
from sandboxes.errors import SandboxWrecked

LOOPBACK = "127.0.0.1"


class GaveUp(Exception):
    """The harness ended badly. Once the policy has had a turn, that is the policy's doing."""


@dataclass(frozen=True, slots=True)
class Door:
    """The way to one session."""

    port: int
    path: str
    key: str

    def url(self, port: int | None = None) -> str:
        """Anthropic's clients take this, and OpenAI's take it with /v1."""
        return f"http://{LOOPBACK}:{port or self.port}{self.path}"


async def host(scene: Scene, run: Callable[[Door], Coroutine[Any, Any, str | None]]) -> Ending:
    """Serve a harness until it returns its answer, a budget is spent or there is a fault."""
    session = Session(scene.collector)
    async with _listening(session, str(scene.lease.hold.episode_id)) as door:
        running, over = asyncio.create_task(run(door)), asyncio.create_task(session.over.wait())
        try:
            await asyncio.wait([running, over], return_when=asyncio.FIRST_COMPLETED)
        finally:
            running.cancel()
            over.cancel()
            await asyncio.gather(running, over, return_exceptions=True)
    if session.fault:
        raise session.fault
    try:
        ending = session.ending(None if running.cancelled() else running.result())
    except SandboxWrecked:
        return session.ending(trouble="the agent wrecked its sandbox")
    except GaveUp as trouble:
        ending = session.ending(trouble=str(trouble))
    if not (scene.collector.log.turns or session.truncation):
        raise InvalidInput(f"the harness ended without a model call. {ending.cause}".strip())
    return ending


def prompt_of(scene: Scene) -> str:
    return "\n\n".join(message.content for message in scene.task.messages)


@asynccontextmanager
async def _listening(session: Session, name: str) -> AsyncIterator[Door]:
    key = new_key()

    @asynccontextmanager
    async def admit(asked: str, digest: bytes) -> AsyncIterator[tuple[Session, None]]:
        if asked != name or not hmac.compare_digest(digest, digest_of(key)):
            raise closed()
        yield session, None

    application = web.Application()
    application.add_routes(routes(admit))
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, 0).start()
        yield Door(runner.addresses[0][1], f"{PREFIX}/{name}", key)
    finally:
        await session.close()
        await runner.cleanup()
