"""Creating runs, adding their tasks, and reading their progress."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Row, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert

from rollout.records.errors import Conflict, InvalidInput, NotFound
from rollout.records.options import RunOptions
from rollout.records.run import RunState, RunStatus
from rollout.records.task import Task
from rollout.store.database import Connection
from rollout.store.schema.admission import UNADMITTED, backlog
from rollout.store.schema.episodes import QUEUED, RUNNING, episodes
from rollout.store.schema.runs import groups, runs, tasks
from rollout.store.signals import QUEUE, notify, run_topic

parse_options = lru_cache(256)(RunOptions.model_validate_json)


@dataclass(frozen=True, slots=True)
class Run:
    id: int
    name: str
    policy: str
    options: RunOptions

    @classmethod
    def of(cls, row: Row[Any]) -> "Run":
        return cls(row.id, row.name, row.policy, parse_options(row.options))


async def find(connection: Connection, name: str) -> Run:
    named = select(runs).where(runs.c.name == name)
    if "\0" in name or not (row := (await connection.execute(named)).first()):
        raise NotFound(f"there is no run named '{name}'; `rollout runs` lists them")
    return Run.of(row)


async def newest_first(connection: Connection) -> list[Run]:
    return [Run.of(row) for row in await connection.execute(select(runs).order_by(-runs.c.id))]


async def create_or_resume(
    connection: Connection, name: str, policy: str, engine: str, options: RunOptions
) -> Run:
    """Lock the run of this name, creating it if there is none."""
    new = insert(runs).values(name=name, policy=policy, options=options.model_dump_json())
    await connection.execute(new.on_conflict_do_nothing())
    locked = select(runs).where(runs.c.name == name).with_for_update(key_share=True)
    row = (await connection.execute(locked)).one()
    run = Run.of(row)
    if row.state == "cancelled":
        raise Conflict(f"the run '{name}' was cancelled; choose another name")
    stored = {"model": run.policy, **run.options.model_dump()}
    for key, value in {"model": policy, **options.model_dump()}.items():
        if stored[key] != value:
            raise Conflict(
                f"the run '{name}' has {key}={stored[key]!r}, not {value!r}; "
                "repeat its options to resume it, or choose another name"
            )
    await connection.execute(
        update(runs).where(runs.c.id == run.id).values(state="active", error="", engine=engine)
    )
    await notify(connection, QUEUE, run_topic(run.id))
    return run


async def add_tasks(connection: Connection, run: Run, offered: Sequence[Task]) -> None:
    """Append the tasks whose ids are new. A known id must come with the same task."""
    known = await connection.execute(
        select(tasks.c.task_id, tasks.c.body).where(
            tasks.c.run_id == run.id, tasks.c.task_id.in_([task.id for task in offered])
        )
    )
    bodies: dict[str | None, bytes] = {row.task_id: row.body for row in known}
    new = []
    for task in offered:
        if task.id not in bodies:
            bodies[task.id] = task.to_json().encode()
            new.append(task)
        elif Task.model_validate_json(bodies[task.id]).to_json() != task.to_json():
            raise InvalidInput(f"the run '{run.name}' has a different task with id '{task.id}'")
    if not new:
        return
    grown = update(runs).where(runs.c.id == run.id).values(task_count=runs.c.task_count + len(new))
    count = (await connection.execute(grown.returning(runs.c.task_count))).scalar_one()
    await connection.execute(
        insert(tasks),
        [
            {
                "run_id": run.id,
                "position": position,
                "task_id": task.id,
                "domain": task.domain,
                "body": bodies[task.id],
            }
            for position, task in enumerate(new, count - len(new))
        ],
    )


async def halt(connection: Connection, run_id: int, error: str) -> None:
    """Start no more of the run's episodes until it is submitted again."""
    active = update(runs).where(runs.c.id == run_id, runs.c.state == "active")
    await connection.execute(active.values(state="halted", error=error.replace("\0", "")))
    await notify(connection, run_topic(run_id))


async def state(connection: Connection, run: Run) -> RunState:
    def any_episode(condition: ColumnElement[bool]) -> ColumnElement[bool]:
        return exists().where(episodes.c.run_id == run.id, condition)

    unplayed = UNADMITTED | any_episode(QUEUED) | any_episode(RUNNING)
    query = select(runs.c.state, unplayed).where(runs.c.id == run.id)
    stored, busy = (await connection.execute(query)).one()
    if stored == "active":
        return "running" if busy else "finished"
    return "halted" if stored == "halted" else "cancelled"


async def status(connection: Connection, run: Run) -> RunStatus:
    current = await state(connection, run)  # first, so that a finished run's counts are final
    row = (await connection.execute(select(runs).where(runs.c.id == run.id))).one()
    statuses = ("running", "completed", "truncated", "failed", "cancelled")
    totals = select(
        func.sum(episodes.c.sampled_tokens),
        func.avg(episodes.c.reward),
        *(func.count().filter(episodes.c.status == each) for each in statuses),
    ).where(episodes.c.run_id == run.id)
    sampled, reward, *numbers = (await connection.execute(totals)).one()
    counts = dict(zip(statuses, numbers, strict=True))
    opened = select(func.count()).where(groups.c.run_id == run.id).scalar_subquery()
    planned = select(func.sum(backlog.c.plays)).where(backlog.c.run_id == run.id).scalar_subquery()
    unplanned = (runs.c.task_count - runs.c.next_task) * run.options.epochs
    plan = select(opened, func.coalesce(planned, 0) + unplanned).where(runs.c.id == run.id)
    played, unplayed = (await connection.execute(plan)).one()
    if current == "cancelled":
        counts["cancelled"] += unplayed * run.options.samples
    return RunStatus(
        name=run.name,
        policy=run.policy,
        state=current,
        error=row.error,
        options_json=row.options,
        created=row.created.timestamp(),
        tasks=row.task_count,
        episodes=(played + unplayed) * run.options.samples,
        sampled_tokens=int(sampled or 0),
        mean_reward=reward,
        engine=row.engine,
        **counts,
    )
