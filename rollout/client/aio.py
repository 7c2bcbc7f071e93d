"""The client, for asyncio: the plain one on threads, so that decoding never stalls the loop."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from rollout.client.batch import Batch
from rollout.client.connection import Stream
from rollout.client.sync import Client, Run
from rollout.records.episode import Episode
from rollout.records.run import RunStatus

P = ParamSpec("P")
T = TypeVar("T")

# Most of these calls wait, for minutes, so they stay off the loop's small default executor.
_THREADS = ThreadPoolExecutor(1024, "rollout-client")


async def _on_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    call = partial(function, *args, **kwargs)
    return await asyncio.get_running_loop().run_in_executor(_THREADS, call)


def awaitable(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Awaitable[T]]:
    """A method of a plain class, as a coroutine of the class that wraps it as `plain`."""

    @wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _on_thread(method, self.plain, *args, **kwargs)

    return call


async def _iterate(stream: Stream[T]) -> AsyncIterator[T]:
    try:
        while (item := await _on_thread(lambda: next(stream, None))) is not None:
            yield item
    finally:
        stream.close()


class AsyncBatch:
    """A `Batch` whose `ack` and `release` are awaited."""

    def __init__(self, plain: Batch) -> None:
        self.plain = plain

    def __getattr__(self, name: str) -> Any:
        return getattr(self.plain, name)

    ack = awaitable(Batch.ack)
    release = awaitable(Batch.release)


class AsyncRun:
    """The methods of `Run`, awaited or iterated with `async for`."""

    def __init__(self, plain: Run) -> None:
        self.plain, self.name = plain, plain.name

    status = awaitable(Run.status)
    cancel = awaitable(Run.cancel)
    open_session = awaitable(Run.open_session)
    add = awaitable(Run.add)
    pause = awaitable(Run.pause)
    resume = awaitable(Run.resume)
    rewind = awaitable(Run.rewind)
    accounts = awaitable(Run.accounts)
    publish = awaitable(Run.publish)

    def watch(self) -> AsyncIterator[RunStatus]:
        return _iterate(self.plain.watch())

    async def wait(self) -> RunStatus:
        return [status async for status in self.watch()][-1]

    def episodes(self, **options: Any) -> AsyncIterator[Episode]:
        return _iterate(self.plain.episodes(**options))

    async def batches(self, *args: Any, **options: Any) -> AsyncIterator[AsyncBatch]:
        async for batch in _iterate(self.plain.batches(*args, **options)):
            yield AsyncBatch(batch)


class AsyncClient:
    """The methods of `Client`, awaited."""

    def __init__(self, *args: Any, **options: Any) -> None:
        self.plain = Client(*args, **options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = awaitable(Client.close)
    runs = awaitable(Client.runs)
    publish = awaitable(Client.publish)
    begin_update = awaitable(Client.begin_update)
    end_update = awaitable(Client.end_update)

    async def submit(self, *args: Any, **options: Any) -> AsyncRun:
        return AsyncRun(await _on_thread(self.plain.submit, *args, **options))

    async def run(self, name: str) -> AsyncRun:
        return AsyncRun(await _on_thread(self.plain.run, name))
