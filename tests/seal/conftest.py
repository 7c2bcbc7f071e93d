import secrets
import shutil
import subprocess

import pytest

from sandboxes.config import Config
from sandboxes.pool import Pool
from tests.support.leaks import FIXED, GIT_LEAKS

BACKENDS = [
    "local",
    pytest.param("docker", marks=pytest.mark.docker),
    pytest.param("kubernetes", marks=pytest.mark.kubernetes),
]


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def image(backend):
    return None if backend == "local" else "local/base:1"


@pytest.fixture(scope="session")
async def pool(backend):
    async with Pool(backend, Config(helper_image="local/base:1"), deployment="seal") as pool:
        yield pool


@pytest.fixture(scope="session")
async def local():
    async with Pool("local") as pool:
        yield pool


@pytest.fixture(scope="session")
async def docker():
    async with Pool("docker", deployment="seal") as pool:
        yield pool


@pytest.fixture(scope="session")
def docker_cli():
    def run(*arguments):
        return subprocess.check_output([shutil.which("docker"), *arguments], text=True)

    return run


@pytest.fixture(scope="session")
def images(docker_cli, tmp_path_factory):
    """One has a later commit and a fixed copy, but no git. The other does not run as root."""
    recipes = {
        "no git": """FROM local/base:1 AS made
            COPY setup.sh /
            RUN mkdir -p /workspace && cd /workspace && sh /setup.sh
            FROM local/busybox:1
            COPY --from=made /workspace /workspace
            COPY shop.py /usr/lib/""",
        "unprivileged": """FROM local/base:1
            RUN install -d -o 1000 /workspace
            USER 1000""",
    }
    context, tags = tmp_path_factory.mktemp("image"), {}
    (context / "setup.sh").write_text(GIT_LEAKS["branch"])
    (context / "shop.py").write_text(FIXED)
    for name, recipe in recipes.items():
        (context / "Dockerfile").write_text(recipe)
        tags[name] = f"seal-test:{secrets.token_hex(4)}"
        docker_cli("build", "-q", "--network", "none", "-t", tags[name], context)
    yield tags
    docker_cli("rmi", "-f", *tags.values())
