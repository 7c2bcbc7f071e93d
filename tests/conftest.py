import asyncio
import os
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings

from rollout import Client
from rollout.records.options import RunOptions
from rollout.records.settings import Settings
from rollout.runtime.garbage import collect_rarely
from rollout.server.background import background_service
from rollout.store.database import open_database
from rollout.store.embedded import embedded_postgres
from rollout.tokens.model import load_chat_model
from tests.support.engine import ScriptedEngine
from tests.support.models import make_model, tokenizer_of
from tests.support.service import Deployment, sql

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The variable that points each marked suite at its service.
SERVICES = {"docker": "DOCKER_HOST", "kubernetes": "KUBECONFIG", "vllm": "TEST_VLLM_URL"}


def pytest_collection_finish():
    collect_rarely()


def pytest_runtest_setup(item):
    for marker, variable in SERVICES.items():
        if item.get_closest_marker(marker) and not os.environ.get(variable):
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"{variable} is not set; `make test-all` starts the service")


@pytest.fixture(scope="session")
def shared_data():
    """Public data sets beside the checkout. Tests that read them skip where they are absent."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with embedded_postgres(tmp_path_factory.mktemp("home")) as url:
        sql(url, "ALTER SYSTEM SET fsync = off")  # no test cuts the power
        sql(url, "SELECT pg_reload_conf()")
        yield url


@pytest.fixture(scope="session")
def new_database(postgres):
    """Opens a copy of a database that has the schema and no rows."""

    async def migrate():
        async with open_database(postgres.replace("/postgres?", "/template1?")):
            pass

    @contextmanager
    def copy():
        name = f"test_{secrets.token_hex(6)}"
        sql(postgres, f"CREATE DATABASE {name}")
        yield postgres.replace("/postgres?", f"/{name}?")
        sql(postgres, f"DROP DATABASE {name} WITH (FORCE)")

    with ThreadPoolExecutor() as thread:  # this one may have a loop running
        thread.submit(asyncio.run, migrate()).result()
    return copy


@pytest.fixture
def database_url(new_database):
    with new_database() as url:
        yield url


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A folder with SmolLM2's vocabulary and Qwen3's template. Services here read it only once."""
    folder = make_model(tmp_path_factory.mktemp("model"))
    loaded = load_chat_model(str(folder))

    def load(name, template):
        return (
            loaded if (name, template) == (str(folder), None) else load_chat_model(name, template)
        )

    with patch("rollout.runtime.wiring.load_chat_model", load):
        yield folder


@pytest.fixture
def engine(model):
    with ScriptedEngine(tokenizer_of(model)) as engine:
        yield engine


@pytest.fixture
def deploy(model, engine, database_url, tmp_path):
    """Starts a service on the test's engine and database, with settings and run defaults."""
    with ExitStack() as stack:

        def start(work=True, **given):
            defaults = {
                key: given.pop(key) for key in given.keys() & RunOptions.model_fields.keys()
            }
            base = {"model": str(model), "engine": engine.url, "database_url": database_url}
            chosen = Settings(**base | {"home": tmp_path / "home"} | given)
            service = stack.enter_context(
                background_service(chosen, RunOptions(**defaults), work=work)
            )
            client = stack.enter_context(Client(service.grpc))
            return Deployment(service, client, engine, database_url)

        yield start


@pytest.fixture
def deployment(deploy):
    return deploy()


@pytest.fixture
def cli(database_url, tmp_path):
    """Runs `rollout` in the test's folder, on the test's database."""

    def run(*arguments, wait=True, **variables):
        own = {"ROLLOUT_DATABASE_URL": database_url, "ROLLOUT_HOME": str(tmp_path / "home")}
        command = [sys.executable, "-m", "rollout", *map(str, arguments)]
        options = {"cwd": tmp_path, "env": os.environ | own | variables, "text": True}
        if wait:
            return subprocess.run(command, capture_output=True, **options)
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)

    return run
