"""Seals of what an image holds, and their caches."""

import pytest

from rollout.records.task import Task
from rollout.runtime.seal import refuse_leaks
from sandboxes import provision
from sandboxes.errors import SandboxRefused
from sandboxes.pool import Pool
from sandboxes.seal import git, snapshot
from sandboxes.spec import Spec
from tests.support.leaks import DIG, GIT_LEAKS, PATCH

pytestmark = pytest.mark.docker


@pytest.fixture
async def new_pool(docker_cli, tmp_path, monkeypatch):
    """Makes pools that share a cache, as a service's restarts do, and that snapshot any history."""
    monkeypatch.setattr(provision, "SNAPSHOT_BYTES", 0)
    monkeypatch.setattr(
        snapshot, "REPOSITORY", repository := f"sealed-{tmp_path.name.lower()}"[:40]
    )
    yield lambda: Pool("docker", cache=tmp_path)
    for tag in docker_cli("images", repository, "--format", "{{.Repository}}:{{.Tag}}").split():
        docker_cli("rmi", "-f", tag)


async def test_an_image_without_git_is_sealed_once_for_all_its_tasks(new_pool, images, monkeypatch):
    spec = Spec(image=images["no git"], files={"first": "1"})
    async with new_pool() as pool, pool.open(spec) as sandbox:
        (first,) = sandbox.evidence.repositories
    assert first.stripped_commits == 1

    monkeypatch.setattr(git, "_build", None)
    monkeypatch.setattr(provision, "seal_history", None)
    async with new_pool() as pool, pool.open(Spec(image=spec.image, files={"second": "2"})) as box:
        assert box.evidence.repositories == (first,)
        assert (await box.run("ls")).text.split() == ["second", "shop.py"]
        stripped = f"*/{first.stripped_ids[0][2:]}"
        assert (await box.run(f"find / /proc/1/root/ -path '{stripped}' 2>/dev/null")).text == ""
        async with pool.open(spec, sealed=False) as unsealed:
            assert (await unsealed.run(f"find /workspace -path '{stripped}'")).text


async def test_a_setup_is_cached_with_its_variables_unless_it_leaves_a_process(
    new_pool, docker_cli
):
    async def twice(setup):
        spec = Spec(image="local/base:1", setup=f"{GIT_LEAKS['branch']}\n{setup}")
        for _ in range(2):
            async with new_pool() as pool, pool.open(spec) as sandbox:
                yield (await sandbox.run(f'echo "$MADE"; {DIG}')).text.split()

    made = "export MADE=$(cat /proc/sys/kernel/random/uuid)"
    first, second = [each async for each in twice(made)]
    assert first == second == [first[0], "0"]
    first, second = [each async for each in twice(f"{made}; sleep 600 >/dev/null 2>&1 &")]
    assert first != second == [second[0], "0"]


async def test_a_removed_snapshot_is_made_again(new_pool, images, docker_cli):
    for _ in range(2):
        async with new_pool() as pool, pool.open(Spec(image=images["no git"])) as sandbox:
            assert sandbox.evidence.repositories
        docker_cli("rmi", docker_cli("images", "-q", snapshot.REPOSITORY).strip())


async def test_a_copy_in_the_image_is_refused_unless_the_setup_removes_it(docker, images):
    async def scan(**fields):
        task = Task(prompt="Fix it.", image=images["no git"], reference_patch=PATCH, **fields)
        async with docker.open(task.sandbox) as sandbox:
            await refuse_leaks(sandbox, task, docker)
            return sandbox.evidence.scan

    assert (await scan(setup="rm /usr/lib/shop.py")).passages == 1
    with pytest.raises(SandboxRefused, match=r"/usr/lib/shop\.py holds"):
        await scan()
    with pytest.raises(SandboxRefused, match=r"/moved\.py holds"):
        await scan(setup="mv /usr/lib/shop.py /moved.py")
