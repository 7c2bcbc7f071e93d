"""The `rollout` command. A command's module is imported only when it is used."""

import logging
import signal
import sys

from cyclopts import App, Parameter

from rollout.records.errors import RolloutError

COMMANDS = {
    "run": "Roll out a file of tasks, and show the rewards.",
    "serve": "Serve trainers over gRPC.",
    "work": "Play episodes for the servers that share this database.",
    "drain": "Have a machine's workers hand their episodes over.",
    "runs": "List the runs.",
    "cancel": "End a run's unfinished episodes.",
    "delete": "Remove a run and all that is stored for it.",
    "token": "Create, list and revoke access tokens.",
    "export": "Write a run's episodes to a file.",
    "download": "Get an episode's diff, changed files or artifacts.",
    "report": "Show a run's mean reward and pass@k, or compare two runs.",
    "select": "Keep the tasks whose pass rate in a run is in a range.",
    "tasks": "Read a task file and list it.",
    "audit": "Report which episodes of a run looked for the answer, and which found it.",
    "review": "Confirm or dismiss a finding of the audit.",
    "validate": "Check that tasks can be solved, cannot be skipped and do not leak.",
    "verify": "Score a run's stored tokens again on the engine.",
    "doctor": "Say what this machine lacks, and how to get it.",
}

app = App(
    name="rollout",
    help="Run a policy as an agent in sealed sandboxes, and hand trainers the exact tokens.",
    default_parameter=Parameter(negative_iterable=(), negative_none=()),
)
for name, summary in COMMANDS.items():
    app.command(f"rollout.cli.{name}:{name}", name=name, help=summary)


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    for number in (signal.SIGINT, signal.SIGTERM):  # either one cleans up on its way out
        signal.signal(number, signal.default_int_handler)
    try:
        app()
    except RolloutError as error:
        sys.exit(f"error: {error}")
