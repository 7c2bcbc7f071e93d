"""Stored audits, and the one way in which a stored verdict changes."""

from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import msgpack, structs
from sqlalchemy import ColumnElement, select, tuple_, update

from rollout.records.audit import Audit, EpisodeAudit, Finding
from rollout.records.episode import Outcome
from rollout.records.errors import NotFound
from rollout.records.log import Turn
from rollout.records.task import Task
from rollout.store import codec, seals, tallies, units
from rollout.store.database import Connection, Database
from rollout.store.overview import paged
from rollout.store.runs import Run
from rollout.store.schema.episodes import episodes, log
from rollout.store.schema.runs import TASK_OF_GROUP, groups, runs, tasks
from rollout.store.schema.tallies import findings
from sandboxes.seal.evidence import Evidence

PAGE = 256


@dataclass(frozen=True, slots=True)
class Stored:
    """An episode that has ended, without its log."""

    id: int
    run_id: int
    group_id: int
    attempt_id: int | None
    task_id: str
    outcome: Outcome
    seal: Evidence | None

    def report(self) -> EpisodeAudit:
        audit, seal = self.outcome.audit, self.seal or Evidence()
        return EpisodeAudit(
            *(str(self.id), self.task_id, audit.verdict, self.outcome.grade.reward),
            *(audit.findings, audit.caveats, seal.waived, seal.proved),
        )


async def read(
    connection: Connection, which: ColumnElement[bool], *, skip: int = 0, limit: int = PAGE
) -> list[Stored]:
    """The ended episodes that match, in order."""
    columns = episodes.c["id", "run_id", "group_id", "attempt_id", "outcome"]
    query = select(*columns, groups.c.task_id).join(groups).where(which)
    ended = query.where(episodes.c.ended.is_not(None)).order_by(episodes.c.id)
    rows = (await connection.execute(ended.offset(skip).limit(limit))).all()
    evidence = await seals.of_episodes(connection, [row.id for row in rows])
    return [
        Stored(
            *(row.id, row.run_id, row.group_id, row.attempt_id, row.task_id),
            *(tallies.decode_outcome(row.outcome), evidence.get(row.id)),
        )
        for row in rows
    ]


async def find(connection: Connection, episode_id: int) -> Stored:
    if not (found := await read(connection, episodes.c.id == episode_id)):
        raise NotFound(f"no episode {episode_id} has ended")
    return found[0]


async def of_run(database: Database, run: Run) -> AsyncIterator[Stored]:
    after = 0
    while page := await database.transact(
        read, (episodes.c.run_id == run.id) & (episodes.c.id > after)
    ):
        after = page[-1].id
        for episode in page:
            yield episode


async def task_of(connection: Connection, group_id: int) -> Task:
    body = select(tasks.c.body).join(groups, TASK_OF_GROUP).where(groups.c.id == group_id)
    return Task.model_validate_json((await connection.execute(body)).scalar_one())


async def revise(
    connection: Connection, episode_id: int, change: Callable[[Audit], Audit]
) -> EpisodeAudit:
    """Change an episode's audit, and quarantine the episode if it has now leaked."""
    await tallies.serialise(connection)  # which also keeps two revisions from crossing
    episode, this = await find(connection, episode_id), episodes.c.id == episode_id
    audit = change(episode.outcome.audit)
    outcome = msgpack.encode(structs.replace(episode.outcome, audit=audit))
    await tallies.remove(connection, episode_id)
    await connection.execute(
        update(episodes).where(this).values(verdict=audit.verdict, outcome=outcome)
    )
    await tallies.add(connection, this)
    if audit.verdict == "leaked":
        # A group that is closing now must either see this verdict or have its unit seen here.
        group = select(groups.c.id).where(groups.c.id == episode.group_id)
        await connection.execute(group.with_for_update(key_share=True))
        await units.quarantine(connection, episode.run_id, episode_id)
    return (await find(connection, episode_id)).report()


class Queued(NamedTuple):
    run: str
    episode: Stored
    finding: Finding
    said: str  # by the policy, in the turn that made the call


async def queue(
    connection: Connection, run: Run | None, filters: Mapping[str, str], page: int, size: int
) -> list[Queued]:
    """Findings, newest first. `filters` are values of columns; an empty one matches everything."""
    query = select(findings.c.episode_id, findings.c.key, runs.c.name).join(runs)
    query = query.where(*(findings.c[name] == value for name, value in filters.items() if value))
    if run:
        query = query.where(findings.c.run_id == run.id)
    newest = query.order_by(findings.c.episode_id.desc(), findings.c.key)
    rows = await paged(connection, newest, page, size)
    stored = await read(connection, episodes.c.id.in_({row.episode_id for row in rows}))
    by_key = {(each.id, f.key): (each, f) for each in stored for f in each.outcome.audit.findings}
    found = [(name, *by_key[id, key]) for id, key, name in rows if (id, key) in by_key]
    turns = [(each.attempt_id, f.agent, f.turn, 0) for _, each, f in found]
    entries = select(log.c.attempt_id, *log.c[codec.Row._fields])
    said = {}
    for attempt_id, *row in await connection.execute(
        entries.where(tuple_(*log.primary_key).in_(turns))
    ):
        if isinstance(turn := codec.decode(codec.Row(*row)), Turn):
            reply = turn.exchange.reply
            said[attempt_id, turn.agent, turn.number, 0] = f"{reply.reasoning}\n{reply.content}"
    return [Queued(*each, said.get(at, "").strip()) for each, at in zip(found, turns, strict=True)]
