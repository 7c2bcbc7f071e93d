"""Boxes as pods, whose interfaces are set down before the task's container starts."""

import asyncio
import logging
import time
from contextlib import aclosing
from http import HTTPStatus

from sandboxes.backends import DEPLOYMENT, RELAY, SHELL, Box, Stream, Tenant, to_the_end
from sandboxes.backends.kubernetes import pod
from sandboxes.backends.kubernetes.api import ApiError, Json, Pods
from sandboxes.config import Config
from sandboxes.errors import SandboxFault, SandboxRefused
from sandboxes.spec import Spec

log = logging.getLogger(__name__)

START_SECONDS = 3600  # for a node to come free or be added, and for the image to be pulled
QUOTA_SECONDS = 2
CROWDED_SECONDS = 90  # longer than a watch, which ends by reading the pod again
EXEC_PAUSES = (0.2, 0.5, 1, 2, 4, 8)


class KubernetesBackend:
    name, durable, settle_seconds = "kubernetes", True, 1.5

    def __init__(self, tenant: Tenant, config: Config) -> None:
        self._tenant, self._config = tenant, config
        self._pods = Pods(config.namespace)
        self._pulls = asyncio.Semaphore(config.pulls)
        self._first: dict[tuple[str | None, str], asyncio.Lock] = {}
        self._own_workdir: dict[tuple[str | None, str], bool] = {}
        self._crowded_until = 0.0

    @property
    def crowded(self) -> bool:
        return time.monotonic() < self._crowded_until

    def _no_room(self, why: str) -> None:
        if not self.crowded:
            log.warning("sandboxes are waiting for room: %s", why)
        self._crowded_until = time.monotonic() + CROWDED_SECONDS

    async def start(self, box: str, spec: Spec) -> str:
        """An image's first pod goes alone: it pulls for the rest, and shows what they need."""
        key = (spec.image, spec.workdir)
        async with self._first.setdefault(key, asyncio.Lock()):
            if key not in self._own_workdir:
                async with self._pulls:
                    image = await self._start(box, spec, own_workdir=False)
                self._own_workdir[key] = await self._lacks_workdir(box, spec)
                if not self._own_workdir[key]:
                    return image
                await self.stop(box)
        return await self._start(box, spec, own_workdir=self._own_workdir[key])

    async def _start(self, box: str, spec: Spec, *, own_workdir: bool) -> str:
        manifest = pod.manifest(box, spec, self._tenant, self._config, own_workdir=own_workdir)
        try:
            async with asyncio.timeout(START_SECONDS):
                while not await to_the_end(self._create(manifest)):
                    self._no_room("the namespace's quota is used up")
                    await asyncio.sleep(QUOTA_SECONDS)
                return str((await self._started(box, pod.MAIN))["imageID"])
        except TimeoutError:
            raise SandboxFault(f"the pod {box} did not start in {START_SECONDS} s") from None

    async def _create(self, manifest: Json) -> bool:
        """False if the namespace's quota has no room yet."""
        try:
            await self._pods.request("POST", body=manifest)
        except ApiError as error:
            if "exceeded quota" in error.message:
                return False
            if "NET_ADMIN" in error.message:
                raise SandboxRefused(
                    "a sandbox's network cannot be closed without NET_ADMIN for its init container;"
                    f" run: kubectl label --overwrite namespace {self._pods.namespace}"
                    " pod-security.kubernetes.io/enforce=privileged"
                ) from None
            if error.status < HTTPStatus.TOO_MANY_REQUESTS and error.status != HTTPStatus.CONFLICT:
                raise SandboxRefused(str(error)) from None
            if "already exists" not in error.message:  # if it does, only the reply was lost
                raise
        return True

    async def _started(self, box: str, container: str) -> Json:
        async with aclosing(self._pods.watch(box)) as changes:
            while not (status := pod.started(found := await anext(changes), container)):
                for condition in found["status"].get("conditions", ()):
                    if condition.get("reason") == "Unschedulable":
                        self._no_room(condition["message"])
            return status

    async def _lacks_workdir(self, box: str, spec: Spec) -> bool:
        """Whether the image has no workdir, and its user cannot make one."""
        command = ["sh", "-c", 'mkdir -p "$1"; echo $?', "sh", spec.workdir]
        stream = await self._execute(box, pod.MAIN, command)
        try:
            if not (status := await stream.reader.readline()):
                raise SandboxFault(f"the pod {box} did not answer")
            return status != b"0\n"
        finally:
            stream.close()

    async def attach(self, box: str) -> Stream:
        return await self._execute(box, pod.MAIN, SHELL)

    async def beside(self, box: str) -> Stream:
        patch = {"spec": {"ephemeralContainers": [pod.relay_container(self._tenant, self._config)]}}
        if not (await self._pods.request("GET", f"/{box}"))["spec"].get("ephemeralContainers"):
            await self._pods.request("PATCH", f"/{box}/ephemeralcontainers", patch)
        await self._started(box, pod.RELAY_CONTAINER)
        return await self._execute(box, pod.RELAY_CONTAINER, ["python3", *RELAY])

    async def _execute(self, box: str, container: str, command: list[str]) -> Stream:
        """Try for as long as a kubelet takes to restart, or to report that the pod has ended."""
        for pause in EXEC_PAUSES:
            try:
                return await self._pods.execute(box, container, command)
            except SandboxFault:
                await self.check(box)
            await asyncio.sleep(pause)
        return await self._pods.execute(box, container, command)

    async def check(self, box: str) -> None:
        pod.check(await self._pods.request("GET", f"/{box}"))

    async def boxes(self) -> list[Box]:
        mine = f"{DEPLOYMENT}={self._tenant.deployment}"
        # Version 0 is answered from the API server's cache.
        found = await self._pods.request("GET", labelSelector=mine, resourceVersion="0")
        about = (each["metadata"] for each in found["items"])
        return [Box.labelled(each["name"], each.get("annotations", {})) for each in about]

    async def stop(self, box: str) -> None:
        try:
            await self._pods.request("DELETE", f"/{box}", gracePeriodSeconds="0")
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise

    async def close(self) -> None:
        await self._pods.close()
