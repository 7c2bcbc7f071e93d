"""The places where sandboxes run, for tests that every backend must pass."""

import asyncio
import io
import secrets
import subprocess
import tarfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from sandboxes.config import Config
from sandboxes.pool import Pool
from sandboxes.spec import Spec

BASE, BUSYBOX = "local/base:1", "local/busybox:1"


@dataclass(frozen=True)
class Target:
    backend: str
    image: str | None = None
    namespace: str | None = None

    def pool(self, deployment=None, **config):
        chosen = Config(helper_image=BASE, namespace=self.namespace, **config)
        return Pool(self.backend, chosen, deployment=deployment or f"test-{secrets.token_hex(4)}")

    def spec(self, **fields):
        return Spec(**{"image": self.image} | fields)

    def param(self):
        marks = [] if self.backend == "local" else [getattr(pytest.mark, self.backend)]
        name = self.backend + ("-busybox" if self.image == BUSYBOX else "")
        return pytest.param(self, marks=marks, id=name)

    @contextmanager
    def prepared(self):
        if self.backend != "kubernetes":
            yield self
            return
        with kubernetes_namespace() as name:
            yield replace(self, namespace=name)


LOCAL, DOCKER, KUBERNETES = Target("local"), Target("docker", BASE), Target("kubernetes", BASE)
CONTAINERS = [DOCKER, KUBERNETES]
BACKENDS = [LOCAL, *CONTAINERS]
EVERYWHERE = [*BACKENDS, *(replace(each, image=BUSYBOX) for each in CONTAINERS)]


def on(*targets):
    """Run a test on these targets alone."""
    return pytest.mark.parametrize("target", [each.param() for each in targets], indirect=True)


def shell(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@contextmanager
def kubernetes_namespace():
    name = f"test-{secrets.token_hex(4)}"
    shell("kubectl", "create", "namespace", name)
    try:
        shell("kubectl", "-n", name, "wait", "--for=create", "serviceaccount/default")
        yield name
    finally:
        shell("kubectl", "delete", "namespace", name, "--wait=false")


async def until(condition, seconds=60):
    """Return the first true value of an async function."""
    deadline = time.monotonic() + seconds
    while not (value := await condition()):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.05)
    return value


def record_streams(monkeypatch, backend, method="attach"):
    """The streams that a backend opens from now on, so that a test can cut them."""
    streams, original = [], getattr(backend, method)

    async def recording(box):
        streams.append(await original(box))
        return streams[-1]

    monkeypatch.setattr(backend, method, recording)
    return streams


def busybox_layer():
    """The files of a small image, which no engine has yet."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        tar.add(Path("/bin/busybox").resolve(), "bin/busybox")
        for applet in set(shell("/bin/busybox", "--list").split()) - {"busybox"}:
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
        for name in ("tmp", secrets.token_hex(4)):
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
            tar.addfile(folder)
    return layer.getvalue()
