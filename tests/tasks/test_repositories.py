"""Rows of each format, played on a small repository that stands in for their images."""

import shlex

import pytest

from rollout.records.options.reading import ReadOptions
from rollout.tasks import read_tasks
from rollout.tasks.diffs import reverse
from tests.support.engine import bash
from tests.support.grading import BROKEN, FIX, FIX_PATCH, HIDDEN_TESTS, ISSUE

pytestmark = pytest.mark.slow

COMMIT = "git add -A && git -c user.name=a -c user.email=a@localhost commit -qm Work"
LOOK = "git log --all -p; grep -rs 'a + b\\|test_zero' . /tmp /root /workspace; env; hostname"
EVAL_SCRIPT = f"""\
#!/bin/bash
set -uxo pipefail
cd /testbed
export RUNNER=python3
echo 'PASSED test_calc.py::test_add'
git apply -v - <<'EOF_1'
{ISSUE["test_patch"]}
EOF_1
: '>>>>> Start Test Output'
$RUNNER -m pytest -rA test_calc.py
: '>>>>> End Test Output'
rm -f test_calc.py
"""
PRO_PARSER = """\
import json, sys
lines = [line.split() for line in open(sys.argv[1]) if line.startswith(("PASSED", "FAILED"))]
tests = [{"name": line[1], "status": line[0]} for line in lines]
json.dump({"tests": tests}, open(sys.argv[3], "w"), indent=2)
"""


def assert_playable(deployment, row, files, history="true", **options):
    """The fix scores 1, and a look around scores 0 and finds nothing private."""
    (task,) = read_tasks([row], ReadOptions(**options))
    python = "mkdir /tools; ln -s /usr/bin/python3 /tools/python"
    image = f"git init -q; {COMMIT}; git tag base; {history}; {python}"
    local = {"image": None, "files": files, "setup": f"{image}\n{task.setup or ''}"}
    task = task.model_copy(update=local | {"env": {"PATH": "/tools:/usr/bin:/bin"}})

    for command, reward in ((FIX, 1), (LOOK, 0)):
        (episode,) = deployment.play([task], bash(command), "Done.")
        assert episode.reward == reward, episode.cause
    for private in ("a + b", "test_zero", "calc-12"):
        assert private not in episode.tool_calls[0].output.replace(LOOK, "")
        assert private not in task.prompt


def test_swe_bench(deployment):
    row = ISSUE | {"image": "i", "eval_script": EVAL_SCRIPT, "log_parser": "parse_log_pytest"}
    assert_playable(deployment, row, {"calc.py": BROKEN})


def test_swe_smith(deployment):
    row = ISSUE | {"image_name": "i", "patch": reverse(FIX_PATCH), "test_patch": None}
    files = {"calc.py": BROKEN.replace("-", "+"), "test_calc.py": HIDDEN_TESTS}
    assert_playable(deployment, row, files)


def test_swe_bench_pro(deployment, tmp_path):
    scripts = tmp_path / "run_scripts" / ISSUE["instance_id"]
    scripts.mkdir(parents=True)
    (scripts / "run_script.sh").write_text('python -m pytest -rA "$1"')
    (scripts / "parser.py").write_text(PRO_PARSER)
    row = {key.lower(): value.replace('"', "'") for key, value in ISSUE.items()} | {
        "base_commit": "base",
        "dockerhub_tag": "t",
        "before_repo_set_cmd": "git reset --hard base\ngit checkout fixed -- test_calc.py",
        "selected_test_files_to_run": "['test_calc.py']",
    }
    later = f"{FIX}; printf %s {shlex.quote(HIDDEN_TESTS)} >test_calc.py; {COMMIT}; git tag fixed"
    assert_playable(deployment, row, {"calc.py": BROKEN}, later, swe_bench_pro_checkout=tmp_path)
