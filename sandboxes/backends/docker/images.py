"""Images on a Docker engine. A missing one is pulled once, however many boxes wait for it."""

import asyncio
import logging
import re
import time
from typing import Any

from docker.errors import APIError, NotFound

from sandboxes.backends.docker.engine import Engine, reason
from sandboxes.config import Config
from sandboxes.errors import SandboxFault, SandboxRefused

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 5
# The engine answers 500 for most failures of a registry, so only its words tell them apart.
LASTING = re.compile("not found|unknown|denied|unauthorized|invalid|no matching|credentials", re.I)

Image = dict[str, Any]
"""As `docker inspect` prints it."""


class Images:
    def __init__(self, engine: Engine, config: Config) -> None:
        self._engine, self._config = engine, config
        self._slots = asyncio.Semaphore(config.pulls)
        self._fetching: dict[str, asyncio.Task[Image]] = {}

    async def find(self, name: str) -> Image | None:
        """The image, if the engine has it under its own name or the mirror's."""

        def inspect() -> Image | None:
            for candidate in dict.fromkeys((name, self._config.mirrored(name))):
                try:
                    return dict(self._engine.api.inspect_image(candidate))
                except NotFound:
                    continue
                except APIError as error:
                    if "invalid reference" not in reason(error):
                        raise
                    raise SandboxRefused(f"'{name}' is not a valid image name") from None
            return None

        return await self._engine.call(inspect)

    async def ensure(self, name: str) -> Image:
        if name not in self._fetching:
            self._fetching[name] = asyncio.create_task(self._fetch(name))
            self._fetching[name].add_done_callback(lambda _: self._fetching.pop(name))
        return await asyncio.shield(self._fetching[name])

    async def _fetch(self, name: str) -> Image:
        if image := await self.find(name):
            return image
        async with self._slots:
            failure = await self._engine.call(lambda: self._pull(self._config.mirrored(name)))
        if image := await self.find(name):
            return image
        kind = SandboxRefused if LASTING.search(failure) else SandboxFault
        raise kind(f"cannot pull the image {name}: {failure}")

    def _pull(self, name: str) -> str:
        """Pull with the credentials of `docker login`. Returns what went wrong, if anything."""
        log.info("pulling %s", name)
        layers: dict[str, dict[str, int]] = {}
        reported = time.monotonic()
        try:
            for event in self._engine.api.pull(name, stream=True, decode=True):
                if "error" in event:
                    return str(event["error"])
                if event.get("status") == "Downloading":
                    layers[event["id"]] = event["progressDetail"]
                if time.monotonic() > reported + PROGRESS_SECONDS:
                    reported = time.monotonic()
                    done, total = (
                        sum(layer.get(key, 0) for layer in layers.values()) >> 20
                        for key in ("current", "total")
                    )
                    log.info("pulling %s: %d of %d MiB", name, done, total)
        except APIError as error:
            return reason(error)
        return ""
