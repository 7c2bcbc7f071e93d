import shutil
from pathlib import Path

import pytest

from rollout.records.errors import InvalidInput
from rollout.tasks import read_tasks
from tests.support.engine import bash

TASKS = Path(__file__).with_name("harbor")


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(TASKS / "count-words", tmp_path / "count-words"))


def test_a_folder_is_listed_without_docker_and_keeps_its_secrets():
    (task,) = read_tasks(TASKS, build=False)
    assert (task.id, task.workdir, task.domain) == ("count-words", "/app", "text")
    assert task.prompt.startswith("Install a program")
    assert (task.files, task.env, task.allowed_hosts, task.grading_hosts) == ({}, {}, [], ["*"])


def test_a_checkout_on_windows_gives_the_same_task(folder):
    clean = list(read_tasks(folder, build=False))
    for name in ("task.toml", "instruction.md", "tests/test.sh", "solution/solve.sh"):
        (folder / name).write_text((folder / name).read_text(), "utf-8-sig", newline="\r\n")
    assert list(read_tasks(folder, build=False)) == clean


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("environment/docker-compose.yaml", "services: {}", "needs Docker Compose"),
        ("task.toml", '[verifier.env]\nKEY = "${HOME}"', "the host's variable HOME"),
        ("task.toml", "[verifier", "count-words: .*table"),
        ("task.toml", '[environment]\ncpus = "many"', "task.toml: 'environment.cpus'"),
    ],
)
def test_a_task_that_cannot_be_honoured_is_refused(folder, name, text, message):
    (folder / name).write_text(text)
    with pytest.raises(InvalidInput, match=message):
        list(read_tasks(folder, build=False))


@pytest.mark.docker
def test_it_is_built_and_gets_the_rewards_that_harbor_gives(deployment):
    (task,) = read_tasks(TASKS)
    plant = "mkdir -p /logs/verifier; echo 1 >/logs/verifier/reward.json; ! ls /tests /solution"
    for shell, reward in [(task.solution, 1), ("echo 4 >count.txt", 0.5), (plant, 0)]:
        (episode,) = deployment.play(TASKS, bash(shell), "Done.")
        assert (episode.tool_calls[0].exit_code, episode.reward) == (0, reward)


@pytest.mark.docker
def test_a_failed_build_shows_its_output(folder):
    (folder / "environment/Dockerfile").write_text("FROM local/busybox:1\nRUN expr 6 \\* 7; false")
    with pytest.raises(InvalidInput, match=r"(?s)the build failed.*\b42\b"):
        list(read_tasks(folder))
