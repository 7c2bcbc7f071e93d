"""Boxes as Docker containers, with no network and few privileges."""

import asyncio
import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from docker.errors import APIError, NotFound

from sandboxes.backends import (
    CAPABILITIES,
    DEFAULT_HELPER_IMAGE,
    DEFAULT_IMAGE,
    DEPLOYMENT,
    RELAY,
    SHELL,
    Box,
    Stream,
    Tenant,
    shell_file,
    to_the_end,
)
from sandboxes.backends.docker.engine import Engine, reason
from sandboxes.backends.docker.images import Image, Images
from sandboxes.backends.pipes import python_beside
from sandboxes.config import Config
from sandboxes.errors import SandboxFault, SandboxRefused, SandboxWrecked
from sandboxes.spec import Spec

IDLE = shell_file("idle.sh")
SIDECAR = "-relay"
CONFINED = {
    "CapDrop": ["ALL"],
    "SecurityOpt": ["no-new-privileges"],
    "LogConfig": {"Type": "none"},
}
# Makes the workdir of an image whose user could not, and the hosts file.
PREPARE = '[ -d "$1" ] && [ -n "$(ls -A "$1")" ] || { mkdir -p "$1"; chmod a+rwx "$1"; }\n' + IDLE


class DockerBackend:
    name, durable, settle_seconds = "docker", True, 0.25
    crowded = False

    def __init__(self, tenant: Tenant, config: Config) -> None:
        self._tenant, self._config = tenant, config
        self._engine = Engine(config.pulls)
        self._images = Images(self._engine, config)
        self._limits_disk = True  # until the storage driver says that it cannot
        self._unattached: set[str] = set()
        self._alone: set[str] = set()  # started here, and known to have no sidecar
        self._sidecars: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @property
    def _api(self) -> Any:
        return self._engine.api

    async def start(self, box: str, spec: Spec) -> str:
        image = await self._images.ensure(spec.image or DEFAULT_IMAGE)
        await to_the_end(self._engine.call(lambda: self._start(box, spec, image)))
        self._unattached.add(box)
        self._alone.add(box)
        return str(image["Id"])

    def _start(self, box: str, spec: Spec, image: Image) -> None:
        container = self._container(spec, image["Id"])
        try:
            self._create(box, container, spec.limits.disk_mb)
            self._api.start(box)
        except APIError as error:
            if error.status_code != 400 and "select device driver" not in reason(error):
                raise
            name = spec.image or DEFAULT_IMAGE
            raise SandboxRefused(f"Docker cannot run {name}: {reason(error)}") from None
        if (image["Config"].get("User") or "root").partition(":")[0] not in ("root", "0"):
            prepare = ["sh", "-c", PREPARE, "sh", spec.workdir, "0"]
            self._api.exec_start(self._api.exec_create(box, prepare, user="0"))

    def _container(self, spec: Spec, image: str) -> dict[str, Any]:
        limits, lifetime = spec.limits, f"{self._tenant.lifetime:.0f}"
        host = {
            **CONFINED,
            "CapAdd": CAPABILITIES,
            "NetworkMode": "none",
            "Memory": limits.memory_mb << 20,
            "MemorySwap": limits.memory_mb << 20,
            "ShmSize": limits.memory_mb << 19,
            "CpuPeriod": 100_000,
            "CpuQuota": int(limits.cpus * 100_000),
            "PidsLimit": limits.processes,
            "Runtime": spec.runtime or self._config.runtime or "",
            "Binds": [f"{self._config.volumes[name]}:{at}:ro" for name, at in spec.volumes.items()],
        }
        if spec.gpus:
            host["DeviceRequests"] = [{"Count": spec.gpus, "Capabilities": [["gpu"]]}]
        return {
            "Image": image,
            "Hostname": "sandbox",
            "Entrypoint": ["sh", "-c", IDLE, "sh", spec.workdir, lifetime, *SHELL],
            "OpenStdin": True,
            "StdinOnce": True,
            "Env": [f"{name}={value}" for name, value in spec.env.items()],
            "Labels": self._tenant.labels(),
            "Healthcheck": {"Test": ["NONE"]},
            "NetworkDisabled": True,  # skips the engine's network set-up: half the cost of a start
            "HostConfig": host,
        }

    def _create(self, box: str, container: dict[str, Any], disk_mb: int) -> None:
        if self._limits_disk:
            host = container["HostConfig"] | {"StorageOpt": {"size": f"{disk_mb}m"}}
            try:
                self._api.create_container_from_config(container | {"HostConfig": host}, box)
                return
            except APIError as error:
                if "storage" not in reason(error).lower():
                    raise
                self._limits_disk = False
        self._api.create_container_from_config(container, box)

    async def attach(self, box: str) -> Stream:
        """A box starts with one shell, since an exec costs a third as much as a container."""
        try:
            if box in self._unattached:
                self._unattached.remove(box)
                return await self._engine.attach(box)
            return await self._engine.execute(box, SHELL)
        except SandboxFault:
            await self.check(box)
            raise

    async def beside(self, box: str) -> Stream:
        """Join the box's network from the host where we may, and otherwise from a container."""
        found = await self._running(box)
        if any(word in found["HostConfig"]["Runtime"] for word in ("runsc", "gvisor", "kata")):
            raise SandboxRefused("on Docker, the relay cannot join a runtime with its own kernel")
        if _can_enter(found):
            return await python_beside(found["State"]["Pid"], "--net")
        image = await self._images.ensure(self._config.helper_image or DEFAULT_HELPER_IMAGE)
        self._alone.discard(box)
        async with self._sidecars[box]:
            await to_the_end(self._engine.call(lambda: self._start_sidecar(box, found, image)))
        return await self._engine.execute(box + SIDECAR, ["python3", *RELAY])

    def _start_sidecar(self, box: str, found: dict[str, Any], image: Image) -> None:
        container = {
            "Image": image["Id"],
            "Entrypoint": ["sleep", f"{self._tenant.lifetime:.0f}"],
            "Env": ["RELAY_PIDS=/tmp"],
            "Labels": found["Config"]["Labels"],
            "HostConfig": {**CONFINED, "NetworkMode": f"container:{box}"},
        }
        try:
            self._api.create_container_from_config(container, box + SIDECAR)
        except APIError as error:
            if error.status_code != 409:  # it is there already
                raise
        self._api.start(box + SIDECAR)

    async def check(self, box: str) -> None:
        await self._running(box)

    async def _running(self, box: str) -> dict[str, Any]:
        found: dict[str, Any] = await self._engine.call(lambda: self._api.inspect_container(box))
        state = found["State"]
        if state["Status"] == "running":
            return found
        # Nothing inside a container can kill its first process, but for the lack of memory.
        if state["Status"] == "exited" and state["OOMKilled"]:
            raise SandboxWrecked("the sandbox ran out of memory")
        early = time.time() < Box.labelled(box, found["Config"]["Labels"]).deadline
        if state["Status"] == "exited" and state["ExitCode"] in (0, 1, 2) and early:
            raise SandboxWrecked("the sandbox's first process failed")
        raise SandboxFault(f"the sandbox {box} is {state['Status']} (code {state['ExitCode']})")

    async def boxes(self) -> list[Box]:
        mine = {"label": f"{DEPLOYMENT}={self._tenant.deployment}"}
        found = await self._engine.call(lambda: self._api.containers(all=True, filters=mine))
        named = {
            each["Names"][0].lstrip("/").removesuffix(SIDECAR): each["Labels"]
            for each in found
            if each["Names"]
        }
        return [Box.labelled(name, labels) for name, labels in named.items()]

    async def stop(self, box: str) -> None:
        names = [box] if box in self._alone else [box + SIDECAR, box]

        def remove() -> None:
            for name in names:
                try:
                    self._api.remove_container(name, force=True, v=True)
                except APIError as error:
                    if error.status_code not in (404, 409):  # gone, or going
                        raise

        self._unattached.discard(box)
        self._alone.discard(box)
        self._sidecars.pop(box, None)
        await self._engine.call(remove)

    async def close(self) -> None:
        self._engine.close()

    async def image_id(self, image: str | None) -> str | None:
        """The id of an image, or of the default one, if the engine has it."""
        found = await self._images.find(image or DEFAULT_IMAGE)
        return found["Id"] if found else None

    async def commit(self, box: str, tag: str) -> None:
        """Save a box's files as an image."""
        await self._engine.call(lambda: self._api.commit(box, *tag.rsplit(":", 1)))

    async def remove_image(self, tag: str) -> None:
        def remove() -> None:
            with suppress(NotFound):
                self._api.remove_image(tag, force=True)

        await self._engine.call(remove)


def _can_enter(container: dict[str, Any]) -> bool:
    """Whether the container is on this machine, and we have the right to join its network."""
    process = Path(f"/proc/{container['State']['Pid']}")
    try:
        return os.geteuid() == 0 and container["Id"] in (process / "cgroup").read_text()
    except OSError:
        return False
