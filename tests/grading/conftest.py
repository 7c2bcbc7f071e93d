import pytest
from aiohttp.test_utils import RawTestServer

from rollout.extensions import Extensions
from rollout.grading import grade, in_place
from rollout.grading.bench import Work
from rollout.grading.kit import open_kit
from rollout.records.settings.grading import GradingSettings
from rollout.records.task import Task
from sandboxes.delta import Delta, list_files, take_delta
from sandboxes.pool import Pool


@pytest.fixture(scope="session")
async def kit():
    async with Pool() as pool, open_kit(GradingSettings(), pool, Extensions()) as kit:
        yield kit


@pytest.fixture(
    scope="session",
    params=[
        "local",
        pytest.param("docker", marks=pytest.mark.docker),
        pytest.param("kubernetes", marks=pytest.mark.kubernetes),
    ],
)
async def backend(request):
    """A kit on each backend, and the fields that a task needs there."""
    async with Pool(request.param) as pool, open_kit(GradingSettings(), pool, Extensions()) as kit:
        yield kit, {} if request.param == "local" else {"image": "local/base:1"}


@pytest.fixture
def graded(kit):
    """Grades what a shell command does to a task."""

    async def play(task, shell="true", answer="", kit=kit):
        task = Task(**{"prompt": "Go."} | task)
        async with kit.pool.open(task.sandbox) as sandbox:
            start = await list_files(sandbox, task.roots)
            result = await sandbox.run(shell)
            assert result.exit_code == 0, result.text
            if in_place(task):
                return await grade(task, Work(answer, Delta(), sandbox), kit)
            delta = await take_delta(sandbox, task.roots, start)
        return await grade(task, Work(answer, delta), kit)

    return play


@pytest.fixture
async def serve():
    """Answers HTTP on loopback with a handler, and gives the URL."""
    servers = []

    async def start(handler):
        servers.append(server := RawTestServer(handler))
        await server.start_server()
        return f"http://127.0.0.1:{server.port}"

    yield start
    for server in servers:
        await server.close()
