"""The pages of runs: their progress, their curves, their tasks and their episodes."""

from typing import Any, get_args

from sqlalchemy import Row

from rollout.console.charts import plot
from rollout.console.pages import PAGE, Address, page
from rollout.records.audit import Verdict
from rollout.records.episode import Status
from rollout.store import overview, runs
from rollout.store.database import Connection


@page("/", "runs.html")
async def list_runs(connection: Connection, address: Address) -> dict[str, Any]:
    rows = await overview.list_runs(connection, address.text("name"), address.page, PAGE)
    return {"rows": [(row, *await _progress(connection, row)) for row in rows]}


@page("/runs/{run}", "run.html")
async def show_run(connection: Connection, address: Address) -> dict[str, Any]:
    run = await address.run(connection)
    versions = await overview.by_version(connection, run)
    rewards = [(row.version, row.reward / row.graded) for row in versions if row.graded]
    lengths = [(row.version, row.sampled_tokens / row.episodes) for row in versions]
    total = await overview.total(connection, run)
    state, planned = await _progress(connection, total)
    return {
        "run": run,
        "state": state,
        "planned": planned,
        "total": total,
        "tokens": await address.console.ledger.tokens(address.console.database, run),
        "running": await overview.running(connection, run),
        "reward": plot({"reward": rewards}),
        "length": plot({"tokens": lengths}),
        "staleness": plot({"staleness": await overview.staleness(connection, run)}),
        "causes": await overview.commonest_causes(connection, run),
    }


@page("/runs/{run}/tasks", "tasks.html")
async def list_tasks(connection: Connection, address: Address) -> dict[str, Any]:
    run, passing = await address.run(connection), address.choice("passing", ("", "never", "always"))
    rows = await overview.by_task(connection, run, passing, address.page, PAGE)
    return {"run": run, "rows": rows, "passing": passing}


@page("/runs/{run}/episodes", "episodes.html")
async def list_episodes(connection: Connection, address: Address) -> dict[str, Any]:
    run = await address.run(connection)
    choices = {"status": ("", *get_args(Status)), "verdict": ("", *get_args(Verdict))}
    filters = {name: address.choice(name, among) for name, among in choices.items()}
    rows = await overview.list_episodes(
        connection, run, filters, address.text("task"), address.number("before"), PAGE
    )
    return {"run": run, "rows": rows, "choices": choices}


async def _progress(connection: Connection, row: Row[Any]) -> tuple[str, int]:
    """A run's state, and how many episodes it will have played in the end."""
    run = runs.Run.of(row)
    planned = row.task_count * run.options.samples * run.options.epochs
    return await runs.state(connection, run), max(planned, row.episodes)
