import json

import pytest

from rollout.grading.validation import Validator
from rollout.records.task import Task
from rollout.tasks import read_tasks

SOUND = {
    "prompt": "Create done.txt.",
    "solution": "touch done.txt",
    "grader": {"kind": "script", "command": "test -f done.txt"},
}


def script(command, **fields):
    return {"grader": {"kind": "script", "command": command, **fields}}


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"solution": "echo oops; exit 3"}, "the reference solution scores 0\n'solution' exited"),
        (script("true"), "doing nothing scores 1"),
        (script("date +%N >score", reward_files=["score"]), "scores differently"),
        ({"files": {"/opt/key": "k3y-4f9a77"}, "secrets": ["k3y-4f9a77"]}, "/opt/key"),
        ({"setup": "echo no such package; false"}, "no such package"),
        ({"solution": None}, "no reference solution"),
        ({"grader": None}, "no grader"),
        ({"grader": {"kind": "judge", "rubric": "Good?"}}, "--judge-url"),
    ],
)
async def test_an_unfit_task_is_given_its_reason(kit, fields, problem):
    assert problem in await Validator(kit).problem(Task(**SOUND | fields))


def test_the_command_keeps_the_sound_tasks_and_names_the_others(cli, tmp_path):
    rows = [
        SOUND | {"id": "sound"},
        SOUND | {"id": "trivial"} | script("true"),
        {"id": "sum", "question": "2 + 2?", "answer": 4},
    ]
    (tmp_path / "mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
    result = cli("validate", "mine.jsonl")
    assert result.returncode == 1, result.stderr
    assert "FAILED  trivial: doing nothing scores 1" in result.stdout
    assert list(read_tasks(tmp_path / "mine.valid.jsonl")) == list(read_tasks(rows[::2]))
