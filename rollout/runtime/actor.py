"""A worker with its own connections, as the body of a Ray actor or of a plain process."""

from rollout.records.settings import Settings
from rollout.runtime.garbage import collect_rarely
from rollout.runtime.logs import configure_logging
from rollout.runtime.wiring import open_services, open_store
from rollout.runtime.worker import Worker


class WorkerActor:
    def __init__(self, settings: Settings, only_run: str | None = None) -> None:
        self._settings, self._only_run = settings, only_run
        self._worker: Worker | None = None
        self._dismissed = False
        configure_logging(settings)

    async def run(self) -> None:
        async with (
            open_store(self._settings) as database,
            open_services(self._settings, database) as services,
        ):
            collect_rarely()
            if not self._dismissed:
                self._worker = Worker(self._settings, services, self._only_run)
                await self._worker.run()

    def load(self) -> int:
        return self._worker.load if self._worker else 0

    def drain(self) -> None:
        self._dismissed = True
        if self._worker:
            self._worker.drain()
