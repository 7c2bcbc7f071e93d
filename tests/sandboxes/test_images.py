"""Images of every kind, and their way from a registry."""

import asyncio
import base64
import ctypes
import gzip
import hashlib
import json
import os
import platform
import secrets
import socket
import struct
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from aiohttp import web

from sandboxes.config import Config
from sandboxes.errors import SandboxRefused
from tests.support.boxes import CONTAINERS, DOCKER, busybox_layer, on, shell

DEVCLUSTER = Path(__file__).parents[2] / "scripts" / "devcluster.sh"
LOGIN = base64.b64encode(b"user:password").decode()
MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


def socket_beside_the_engine():
    """A listener on the loopback of the engine's own network namespace."""
    with socket.socket(socket.AF_UNIX) as engine:
        engine.connect(os.environ["DOCKER_HOST"].removeprefix("unix://"))
        pid, _, _ = struct.unpack(
            "3i", engine.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
    with Path(f"/proc/{pid}/ns/net").open() as namespace:
        assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
    return socket.create_server(("127.0.0.1", 0))


class Registry:
    """Serves one image, library/tiny:1, to those who have logged in."""

    def __init__(self):
        self.blobs, self.downloads = {}, Counter()
        layer = busybox_layer()
        config = {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "config": {"Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self.add("container.image.v1+json", json.dumps(config).encode()),
            "layers": [self.add("image.rootfs.diff.tar.gzip", gzip.compress(layer, 1))],
        }
        self.manifest = json.dumps(manifest).encode()

    def add(self, kind, blob):
        self.blobs[digest(blob)] = blob
        kind = f"application/vnd.docker.{kind}"
        return {"mediaType": kind, "size": len(blob), "digest": digest(blob)}

    async def handle(self, request):
        if request.headers.get("Authorization") != f"Basic {LOGIN}":
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="test"'})
        if request.path.startswith("/v2/library/tiny/manifests/"):
            self.downloads[request.method] += 1
            headers = {"Docker-Content-Digest": digest(self.manifest)}
            return web.Response(body=self.manifest, content_type=MANIFEST, headers=headers)
        if blob := self.blobs.get(request.path.rpartition("/")[2]):
            return web.Response(body=blob)
        return web.json_response({"errors": [{"code": "MANIFEST_UNKNOWN"}]}, status=404)


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@pytest.fixture
async def registry(tmp_path, monkeypatch):
    with ThreadPoolExecutor(1) as thread:  # a namespace is joined for the life of a thread
        listener = thread.submit(socket_beside_the_engine).result()
    registry = Registry()
    registry.address = f"127.0.0.1:{listener.getsockname()[1]}"
    (tmp_path / "config.json").write_text(
        json.dumps({"auths": {registry.address: {"auth": LOGIN}}})
    )
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    runner = web.ServerRunner(web.Server(registry.handle))
    await runner.setup()
    await web.SockSite(runner, listener).start()
    yield registry
    await runner.cleanup()
    shell("docker", "rmi", "-f", f"{registry.address}/library/tiny:1")


@on(DOCKER)
async def test_a_missing_image_is_pulled_once_from_the_mirror_with_credentials(target, registry):
    async def use(image):
        async with pool.open(target.spec(image=image)) as sandbox:
            return (await sandbox.run("echo pulled")).text

    async with target.pool(mirror=registry.address) as pool:
        assert await asyncio.gather(*map(use, ["tiny:1"] * 3)) == ["pulled\n"] * 3
        assert max(registry.downloads.values()) == 1
        with pytest.raises(SandboxRefused, match="cannot pull the image absent:1"):
            await use("absent:1")
        with pytest.raises(SandboxRefused, match="Not An Image"):
            await use("Not An Image")


@on(*CONTAINERS)
async def test_an_image_with_its_own_user_and_entrypoint(target, tmp_path):
    image, layer = f"local/odd:{secrets.token_hex(4)}", tmp_path / "layer.tar"
    layer.write_bytes(busybox_layer())
    changes = ["USER 1234", 'ENTRYPOINT ["false"]', 'CMD ["x"]', "ENV PATH=/bin"]
    shell("docker", "import", *(f"--change={change}" for change in changes), layer, image)
    try:
        if target.backend == "kubernetes":
            shell(DEVCLUSTER, "load-image", image)
        spec = target.spec(image=image, files={"src/a": "1\n"})
        async with target.pool() as pool, pool.open(spec) as sandbox:
            result = await sandbox.run("echo 2 >>src/a; id -u; pwd; cat src/a")
            assert result.text == "1234\n/workspace\n1\n2\n"
    finally:
        shell("docker", "rmi", "-f", image)


@pytest.mark.parametrize(
    ("image", "source"),
    [
        ("python:3.12", "cache.test/hub/library/python:3.12"),
        ("docker.io/team/task:1", "cache.test/hub/team/task:1"),
        ("other.test/team/task", "other.test/team/task"),
        ("localhost/task", "localhost/task"),
    ],
)
def test_a_mirror_stands_in_for_docker_hub_alone(image, source):
    assert Config(mirror="cache.test/hub/").mirrored(image) == source
