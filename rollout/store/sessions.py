"""Sessions of outside harnesses. Each is a worker that holds one episode, and calls renew it."""

import secrets
from collections import Counter
from itertools import count, repeat
from typing import NamedTuple

from sqlalchemy import ARRAY, Integer, any_, delete, insert, literal, select, update

from rollout.records.errors import LeaseLost, NotFound
from rollout.records.log import Turn
from rollout.records.task import Task
from rollout.store import attempts, codec, queue
from rollout.store.batcher import Batcher, Driver
from rollout.store.database import Connection, Database
from rollout.store.journal import Hold
from rollout.store.queue import Lease, WorkerCard
from rollout.store.runs import Run
from rollout.store.schema.episodes import RUNNING, episodes, log, workers
from rollout.store.schema.runs import TASK_OF_GROUP, groups, runs, tasks
from rollout.store.schema.sessions import sessions

# A number must be durable before its turn is sampled, or a crash could give it out again.
CALL = """
WITH called AS (
    UPDATE sessions s SET calls = calls + new
    FROM unnest($1::text[], $2::bytea[], $3::int4[]) AS asked(id, key_digest, new), episodes e
    WHERE (s.id, s.key_digest) = (asked.id, asked.key_digest)
        AND e.id = s.episode_id AND e.fence = s.fence
    RETURNING s.id, s.key_digest, s.calls - new AS first, s.truncation, s.lease_seconds
), renewed AS (
    UPDATE workers w SET expires = now() + make_interval(secs => lease_seconds)
    FROM called WHERE w.id = called.id
)
SELECT id, key_digest, first, truncation FROM called
"""


class Caller(NamedTuple):
    session: str  # printable: text that Postgres refuses would fail the calls beside it
    key_digest: bytes


class Admission(NamedTuple):
    number: int
    truncation: str


class Stored(NamedTuple):
    lease: Lease
    attempt_id: int
    truncation: str


async def begin(
    connection: Connection, run: Run, key_digest: bytes, lease_seconds: float
) -> tuple[str, Lease] | None:
    """Claim the run's next episode for a new session, if one is waiting."""
    name = f"session-{secrets.token_hex(12)}"
    card = WorkerCard(name, "", run.policy, 0, lease_seconds, run.name, outside=True)
    await queue.requeue_orphans(connection)
    await queue.heartbeat(connection, card)
    for lease in await queue.claim(connection, card, 1):
        await connection.execute(
            insert(sessions).values(
                id=name,
                key_digest=key_digest,
                attempt_id=await attempts.begin(connection, lease.hold, None),
                lease_seconds=lease_seconds,
                **lease.hold._asdict(),
            )
        )
        return name, lease
    await connection.execute(delete(workers).where(workers.c.id == name))
    return None


async def find(connection: Connection, name: str) -> Stored:
    query = (
        select(
            runs,
            *sessions.c["episode_id", "fence", "attempt_id", "truncation"],
            *episodes.c["group_id", "faults"],
            tasks.c.body,
        )
        .join_from(sessions, episodes)
        .join(groups)
        .join(runs, runs.c.id == groups.c.run_id)
        .join(tasks, TASK_OF_GROUP)
        .where(sessions.c.id == name)
    )
    if "\0" in name or not (row := (await connection.execute(query)).first()):
        raise NotFound("there is no session with this id")
    hold, task = Hold(row.episode_id, row.fence), Task.model_validate_json(row.body)
    lease = Lease(hold, Run.of(row), task, row.group_id, row.faults, row.attempt_id)
    return Stored(lease, row.attempt_id, row.truncation)


async def note_truncation(connection: Connection, name: str, cause: str) -> None:
    await connection.execute(update(sessions).where(sessions.c.id == name).values(truncation=cause))


async def close(connection: Connection, name: str) -> Hold:
    """Refuse all further turns, and return the hold under which the episode can be ended."""
    held = update(episodes).where(episodes.c.worker == name, RUNNING)
    raised = held.values(fence=episodes.c.fence + 1).returning(episodes.c.id, episodes.c.fence)
    if not (row := (await connection.execute(raised)).first()):
        raise LeaseLost("the session is over: it expired, met a fault or was cancelled")
    return Hold(*row)


async def outcome_of(connection: Connection, stored: Stored) -> bytes | None:
    """The packed outcome of the session's episode, if this session ended it."""
    mine = episodes.c.id == stored.lease.hold.episode_id, episodes.c.attempt_id == stored.attempt_id
    packed: bytes | None = await connection.scalar(select(episodes.c.outcome).where(*mine))
    return packed


async def read_turns(connection: Connection, attempt_id: int, numbers: list[int]) -> list[Turn]:
    rows = await connection.execute(
        select(*log.c["agent", "turn", "part", "arrays", "body"]).where(
            log.c.attempt_id == attempt_id,
            log.c.part == 0,
            log.c.turn == any_(literal(numbers, ARRAY(Integer))),
        )
    )
    entries = (codec.decode(codec.Row(*row)) for row in rows)
    return [entry for entry in entries if isinstance(entry, Turn)]


class Turnstile(Batcher[Caller, Admission | None]):
    """Checks each call's key and numbers it. A session that is not open to the key gives None."""

    def __init__(self, database: Database) -> None:
        super().__init__(database, _admit)


async def _admit(driver: Driver, callers: list[Caller]) -> list[Admission | None]:
    calls = Counter(callers)
    rows = await driver.fetch(CALL, *zip(*calls, strict=True), list(calls.values()))
    admissions = {
        (name, key_digest): map(Admission, count(first), repeat(truncation))
        for name, key_digest, first, truncation in rows
    }
    return [next(admissions[each]) if each in admissions else None for each in callers]
