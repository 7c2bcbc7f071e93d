"""`rollout report`."""

from collections import defaultdict
from typing import Annotated, Literal

import orjson
from cyclopts import Parameter, validators
from rich.table import Table

from rollout.cli.connect import ReaderFlags, connect
from rollout.cli.progress import plain_console
from rollout.exports.evaluation import Estimate, TaskScores, difference, metrics, scores_of
from rollout.records.errors import Conflict

Scores = dict[str, TaskScores]


def report(
    run: str,
    other: str | None = None,
    /,
    *,
    by: Literal["task", "domain"] | None = None,
    k: Annotated[tuple[int, ...], Parameter(validator=validators.Number(gte=1))] = (),
    json: bool = False,
    flags: ReaderFlags | None = None,
) -> None:
    """Show a run's mean reward and pass@k with 95% intervals, or compare two runs.

    Parameters
    ----------
    run
        The run's name.
    other
        A second run, to compare on the tasks that both have scored.
    by
        Add a row for each task or domain.
    k
        A k for pass@k; repeat the flag for more. By default, 1 and the number of samples.
    json
        Print one JSON object per row.
    """
    with connect(flags or ReaderFlags()) as client:
        first = scores_of(client.run(run).episodes(heads_only=True))
        second = scores_of(client.run(other).episodes(heads_only=True)) if other else first
    if not (ids := [id for id in first if id in second]):
        raise Conflict("no task has a reward" + (" in both runs" if other else " in this run"))

    def measure(members: list[str]) -> dict[str, Estimate]:
        before, after = ([scores[id] for id in members] for scores in (first, second))
        if not other:
            return metrics(before, k)
        return {
            "first": metrics(before)["reward"],
            "second": metrics(after)["reward"],
            "difference": difference(list(zip(before, after, strict=True))),
        }

    groups = [("all", ids), *(_grouped(first, ids, by).items() if by else ())]
    _show([(name, len(members), measure(members)) for name, members in groups], by or "set", json)


def _grouped(scores: Scores, ids: list[str], by: str) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for id in ids:
        groups[id if by == "task" else scores[id].domain or "(none)"].append(id)
    return groups


def _show(rows: list[tuple[str, int, dict[str, Estimate]]], heading: str, json: bool) -> None:
    if json:
        for name, count, estimates in rows:
            figures = {key: value._asdict() for key, value in estimates.items()}
            print(orjson.dumps({heading: name, "tasks": count, **figures}).decode())
        return
    columns = list(rows[0][2])
    table = Table(heading, "tasks", *columns, box=None)
    for name, count, estimates in rows:
        table.add_row(name, f"{count:,}", *(str(estimates.get(each, "")) for each in columns))
    plain_console().print(table)
