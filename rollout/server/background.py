"""The service on a thread of this process, for the command line, scripts and tests."""

import asyncio
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

import uvloop

from rollout.engines import Engine
from rollout.records.options import RunOptions
from rollout.records.settings import Settings
from rollout.records.settings.service import ListenSettings
from rollout.server.service import Service, open_service


@contextmanager
def background_service(
    settings: Settings,
    defaults: RunOptions | None = None,
    *,
    work: bool = True,
    only_run: str | None = None,
    engine: Engine | None = None,
) -> Iterator[Service]:
    """Its gRPC address is a Unix socket that other users of the machine cannot reach."""
    started: Future[Service] = Future()

    async def serve(folder: str) -> None:
        listen = ListenSettings.model_construct(grpc=f"unix:{folder}/grpc", http="127.0.0.1:0")
        options = defaults or RunOptions()
        async with open_service(
            settings, options, listen, work=work, only_run=only_run, engine=engine
        ) as service:
            started.set_result(service)
            await asyncio.Future()

    def run() -> None:
        try:
            with suppress(asyncio.CancelledError), runner:
                loop.run_until_complete(serving)
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    with tempfile.TemporaryDirectory(prefix="rollout-", dir="/tmp") as folder:
        runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        loop = runner.get_loop()
        serving = loop.create_task(serve(folder))
        thread = threading.Thread(target=run, name="rollout-service", daemon=True)
        thread.start()
        try:
            yield started.result()
        finally:
            with suppress(RuntimeError):  # the loop has ended by itself
                loop.call_soon_threadsafe(serving.cancel)
            thread.join()
