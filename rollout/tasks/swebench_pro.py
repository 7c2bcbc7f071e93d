"""SWE-bench Pro. Each instance has a runner and a log parser of its own, outside its row."""

import shlex
from pathlib import Path

from rollout.records.literals import Strings
from rollout.tasks.repository import Issue, issue_task
from rollout.tasks.row import Fields, Unsupported

SCRIPTS = ("run_script.sh", "parser.py")
COMMAND = """\
bash /workspace/run_script.sh {tests} >/workspace/stdout.log 2>/workspace/stderr.log
tail -n 100 /workspace/stdout.log /workspace/stderr.log
python /workspace/parser.py /workspace/stdout.log /workspace/stderr.log /workspace/output.json &&
echo && cat /workspace/output.json
"""


class Instance(Issue):
    base_commit: str
    dockerhub_tag: str
    before_repo_set_cmd: str
    selected_test_files_to_run: Strings
    test_patch: str | None = None
    requirements: str = ""
    interface: str = ""


def convert(row: Instance, checkout: Path | None) -> Fields:
    if not checkout:
        raise Unsupported("set --swe-bench-pro-checkout to a clone of scaleapi/SWE-bench_Pro-os")
    folder = checkout.expanduser() / "run_scripts" / Path(row.instance_id).name
    try:
        files = {f"/workspace/{name}": (folder / name).read_text("utf-8") for name in SCRIPTS}
    except OSError as error:
        raise Unsupported(f"the test runner of '{row.instance_id}' is missing: {error}") from None
    grader = {
        "files": files,
        # The last line checks the tests out of a later commit, which only the grader still has.
        "prepare": row.before_repo_set_cmd.strip().rpartition("\n")[2],
        "test_patch": row.test_patch,
        "apply_test_patch": False,
        "command": COMMAND.format(tests=shlex.quote(",".join(row.selected_test_files_to_run))),
        "parser": "json",
    }
    sections = {"requirements": row.requirements, "interface": row.interface}
    return issue_task(row, "swe-bench-pro", "/app", grader, **sections) | {
        "image": f"jefzda/sweap-images:{row.dockerhub_tag}",
        "setup": f"git -c 'safe.directory=*' reset -q --hard {shlex.quote(row.base_commit)}",
    }
