import json
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollout.records.errors import InvalidInput
from rollout.records.options.reading import ReadOptions
from rollout.tasks import read_tasks
from rollout.tasks.diffs import reverse, touched_paths
from rollout.tasks.files import file_rows
from tests.support.engine import bash
from tests.support.grading import ISSUE

PUBLIC_FILES = {
    "HumanEval.jsonl.gz": 164,
    "gsm8k_200.jsonl": 200,
    "swe_gym_5rows.jsonl": 5,
    "swe_rebench_v2.json": 1,
    "swe_smith_row.json": 1,
    "swebench_lite_dev.parquet": 23,
    "swebench_multilingual.parquet": 300,
}
PRIVATE = "instance_id task_id patch test_patch eval_script hints_text pr_description"
PRIVATE += " canonical_solution test answer FAIL_TO_PASS"
VERL = {
    "data_source": "openai/gsm8k",
    "prompt": [{"role": "user", "content": "Six times seven?"}],
    "reward_model": {"style": "rule", "ground_truth": "42"},
    "extra_info": {"index": 3, "answer": "6 * 7 = 42", "tools_kwargs": {"ground_truth": "42"}},
}


def only(row, **options):
    (task,) = read_tasks([row], ReadOptions(**options))
    return task


@pytest.mark.parametrize("name", PUBLIC_FILES)
def test_public_rows_load_and_no_private_field_reaches_a_prompt_or_a_sandbox(shared_data, name):
    rows = [row for _, row in file_rows(shared_data / name)]
    tasks = list(read_tasks(shared_data / name))
    assert len(tasks) == PUBLIC_FILES[name]
    for row, task in zip(rows, tasks, strict=True):
        box = task.sandbox
        seen = "\n".join([task.prompt, box.workdir, *box.files.values(), *box.env.values()])
        seen = seen.replace(row.get("problem_statement", "\0").strip(), "")
        for column in row.keys() & PRIVATE.split():
            values = row[column] if isinstance(row[column], list) else [row[column]]
            # SWE-rebench has a test that is named "format".
            assert not [each for each in values if len(each) > 10 and each.strip() in seen], column
        assert box.setup is None or task.metadata["format"] == "swe-smith"
        assert only(json.loads(task.to_json())) == task


def test_gsm8k_keeps_only_the_final_number():
    task = only({"question": "How many?", "answer": "9 * 200 = <<9*200=1800>>1800\n#### 1,800"})
    assert task.grader.answer == "1,800"
    assert task.prompt.startswith("How many?\n")


def test_a_worked_solution_is_not_taken_for_shell():
    task = only({"problem": "1/2?", "solution": "It is half.", "answer": 0.5, "subject": "Algebra"})
    assert (task.solution, task.grader.answer, task.domain) == (None, "0.5", "Algebra")


@pytest.mark.parametrize("text", [None, json.dumps, repr])
def test_verl_rows_keep_the_answer_in_the_grader_alone(text):
    task = only({k: v if not text or isinstance(v, str) else text(v) for k, v in VERL.items()})
    assert (task.grader.answer, task.domain) == ("42", "openai/gsm8k")
    assert "42" not in task.model_dump_json(exclude={"grader", "id"})


def test_older_rows_take_their_image_and_command_from_the_table():
    patch = ISSUE["test_patch"].replace("test_calc.py", "tests/admin/tests.py")
    row = {"instance_id": "django__django-1", "repo": "django/django", "version": "3.0"}
    task = only(ISSUE | row | {"test_patch": patch})
    assert task.image == "swebench/sweb.eval.x86_64.django_1776_django-1:latest"
    assert task.grader.command.endswith("--parallel 1 admin.tests")
    assert "locale-gen" in task.grader.prepare
    task = only(ISSUE | {"instance_id": "Project-MONAI__MONAI-2", "repo": "Project-MONAI/MONAI"})
    assert task.image == "xingyaoww/sweb.eval.x86_64.project-monai_s_monai-2:latest"


def test_rebench_shows_the_interface_and_strips_timings():
    task = only(
        ISSUE
        | {"image_name": "i", "interface": "add(a, b)", "pr_description": "Use a plus sign"}
        | {"install_config": {"test_cmd": "make check", "log_parser": "parse_log_x"}}
        | {"FAIL_TO_PASS": ["adds [1.5 ms]", "sums in 2 msec twice", "carries (3s)"]}
    )
    assert task.grader.fail_to_pass == ["adds", "sums twice", "carries"]
    assert (task.workdir, task.grader.parser) == ("/calc", "swe-rebench/parse_log_x")
    assert "add(a, b)" in task.prompt
    assert "plus sign" not in task.to_json()


def test_a_list_in_a_string_is_never_run(tmp_path):
    code = f"[open({str(tmp_path / 'ran')!r}, 'w').name]"
    with pytest.raises(InvalidInput, match=r"task 1: 'FAIL_TO_PASS'.*list"):
        only(ISSUE | {"FAIL_TO_PASS": code})
    assert not (tmp_path / "ran").exists()


def test_an_unsupported_row_is_refused_by_name_or_skipped_and_counted(caplog):
    rows = [VERL | {"data_source": "taco"}, VERL, ISSUE]
    with pytest.raises(InvalidInput, match=r"task 1: .*'taco'"):
        list(read_tasks(rows))
    assert len(list(read_tasks(rows, ReadOptions(skip_unsupported=True)))) == 1
    assert "skipped: 2" in caplog.text


LINES = st.lists(st.sampled_from(["a", "\n", "-- b", "++ ", "@@ "]), max_size=10).map("".join)
TREES = st.dictionaries(st.sampled_from(["a.py", "b/a b.txt", "é"]), LINES.filter(bool))


@settings(max_examples=25)
@given(TREES, TREES)
def test_a_reversed_diff_undoes_the_change_to_the_paths_that_it_names(before, after):
    with tempfile.TemporaryDirectory() as folder:

        def git(*words, **given):
            command = ["git", "-C", folder, *words]
            return subprocess.run(
                command, capture_output=True, check=True, text=True, **given
            ).stdout

        def stage(files):
            git("rm", "-rqf", "--ignore-unmatch", ".")
            for path, text in files.items():
                Path(folder, path).parent.mkdir(exist_ok=True)
                Path(folder, path).write_text(text)
            git("add", "-A")
            return git("write-tree").strip()

        git("init", "-q")
        old = stage(before)
        diff = git("diff", "--no-renames", old, stage(after))
        assert set(touched_paths(diff)) == {path for path, _ in before.items() ^ after.items()}
        git("apply", "--index", "--allow-empty", input=reverse(diff))
        assert git("write-tree").strip() == old


@pytest.mark.parametrize(
    ("body", "reward"),
    [("    return 2 * n", 1), ("    pass", 0), ("    pass\nimport sys; sys.exit(0)", 0)],
)
def test_a_humaneval_solution_must_reach_the_end_of_its_asserts(deployment, body, reward):
    row = {"task_id": 1, "prompt": "def double(n):\n", "entry_point": "double"}
    row["test"] = "def check(candidate):\n    assert candidate(2) == 4"
    (episode,) = deployment.play(row, bash(f"echo '{body}' >>solution.py"), "Done.")
    assert episode.reward == reward
