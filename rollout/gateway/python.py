"""A harness that is a Python function, run in the worker with the gateway's URL and the sandbox."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from rollout.agents.scene import Scene
from rollout.gateway.hosted import Door, GaveUp, host, prompt_of
from rollout.records.episode import Ending
from sandboxes.errors import SandboxError
from sandboxes.sandbox import Result

log = logging.getLogger(__name__)


class Job:
    """What a Python harness is handed."""

    def __init__(self, scene: Scene, door: Door) -> None:
        self.prompt, self.options, self.sandbox = prompt_of(scene), scene.options, scene.sandbox
        self.openai_url, self.anthropic_url, self.api_key = f"{door.url()}/v1", door.url(), door.key
        self._loop = asyncio.get_running_loop()
        self.outcome: asyncio.Future[str | None] = self._loop.create_future()

    async def arun(self, command: str, **options: Any) -> Result:
        """`Sandbox.run` with the run's limits. A lost sandbox ends the episode, caught or not."""
        if self.outcome.done():
            raise RuntimeError("the episode is over")
        options.setdefault("timeout", self.options.command_timeout)
        options.setdefault("max_output", self.options.max_output)
        try:
            return await self.sandbox.run(command, **options)
        except SandboxError as error:
            if not self.outcome.done():
                self.outcome.set_exception(error)
            raise

    def run(self, command: str, **options: Any) -> Result:
        """`arun`, for a harness that is not async."""
        return asyncio.run_coroutine_threadsafe(self.arun(command, **options), self._loop).result()


class Harness:
    """Makes an agent of a function that takes a `Job`, and returns its answer or None.

    A function that is not async runs on a thread of its own.
    """

    resumable = False

    def __init__(self, function: Callable[[Job], Any]) -> None:
        self._function = function

    async def __call__(self, scene: Scene) -> Ending:
        return await host(scene, partial(self._run, scene))

    async def _run(self, scene: Scene, door: Door) -> str | None:
        job = Job(scene, door)
        playing = asyncio.create_task(self._play(job))
        try:
            return await job.outcome
        finally:
            playing.cancel()

    async def _play(self, job: Job) -> None:
        function, seconds = self._function, job.options.max_seconds + job.options.command_timeout
        plain = not inspect.iscoroutinefunction(function)
        try:
            async with asyncio.timeout(seconds):
                answer = await (_on_thread(partial(function, job)) if plain else function(job))
        except Exception as error:  # the user's code, driven by the policy, can fail in any way
            log.info("the harness raised", exc_info=True)
            trouble = GaveUp(f"the harness raised {type(error).__name__}: {error}"[:2000])
            if not job.outcome.done():
                job.outcome.set_exception(
                    error if isinstance(error, SandboxError | GaveUp) else trouble
                )
        else:
            if not job.outcome.done():
                job.outcome.set_result(None if answer is None else str(answer))


def _on_thread(function: Callable[[], Any]) -> asyncio.Future[Any]:
    """A pool's threads would cap the episodes, and keep the process from ending."""
    result: Future[Any] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function())
        except SystemExit as leaving:
            result.set_exception(GaveUp(f"the harness exited with {leaving.code}"))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="harness", daemon=True).start()
    return asyncio.wrap_future(result)
