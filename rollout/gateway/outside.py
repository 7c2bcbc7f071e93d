"""Sessions of harnesses that run elsewhere. Postgres holds them, so any server can answer a call.

A server keeps what it has seen of a session. Calls are numbered in Postgres, and a gap in the
numbers tells it which turns to read before it answers.
"""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

from rollout.gateway.routes import closed
from rollout.gateway.session import Session
from rollout.records.errors import Fault, LeaseLost
from rollout.records.log import Log
from rollout.store import attempts, sessions
from rollout.store.database import Database
from rollout.store.journal import Journal, LogWriter, read_log
from rollout.store.sessions import Caller, Stored, Turnstile
from rollout.tokens.collector import Collector
from rollout.tokens.policy import Policy

IDLE_SECONDS = 600  # after which a session leaves memory, and is read again if it is called


@dataclass(slots=True)
class _Seen:
    stored: Stored
    session: Session
    calls: int = 0  # the highest number that came here, plus one
    elsewhere: set[int] = field(default_factory=set)  # lower numbers whose turns are not known
    used: float = 0


class OutsideSessions:
    base_url = ""  # of the listener that has the routes

    def __init__(self, database: Database, writer: LogWriter, policy: Policy) -> None:
        self._database, self._writer, self._policy = database, writer, policy
        self._turnstile = Turnstile(database)
        self._seen: dict[str, _Seen] = {}

    async def __aenter__(self) -> Self:
        await self._turnstile.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        for seen in list(self._seen.values()):
            await seen.session.close()
        await self._turnstile.__aexit__()

    @asynccontextmanager
    async def admit(self, name: str, key_digest: bytes) -> AsyncIterator[tuple[Session, int]]:
        if not (call := name.isprintable() and await self._turnstile.ask(Caller(name, key_digest))):
            raise closed()
        number, truncation = call
        seen = self._seen.get(name) or await self._meet(name)
        await self._catch_up(seen, number)
        session = seen.session
        session.truncation = truncation
        try:
            yield session, number
        finally:
            seen.used = time.monotonic()
            if session.fault:  # the harness must not get to score what a fault has spoiled
                await self._fail(seen.stored, session.fault)
            elif session.truncation != truncation:
                await self._database.transact(sessions.note_truncation, name, session.truncation)

    async def whole(self, name: str, stored: Stored) -> Session:
        """A session that has been closed, with all of its log."""
        if seen := self._seen.pop(name, None):
            await seen.session.close()
        log = await self._database.transact(read_log, stored.attempt_id)
        session = self._session(stored, Log(log.results.values()))
        session.restore(log.turns.values())
        session.truncation = stored.truncation
        return session

    async def _meet(self, name: str) -> _Seen:
        stored, now = await self._database.transact(sessions.find, name), time.monotonic()
        if stored.lease.run.policy != self._policy.name:
            raise closed()
        self._seen = {
            key: seen
            for key, seen in self._seen.items()
            if seen.session.busy or now - seen.used < IDLE_SECONDS
        }
        return self._seen.setdefault(name, _Seen(stored, self._session(stored, Log()), used=now))

    async def _catch_up(self, seen: _Seen, number: int) -> None:
        seen.elsewhere.update(range(seen.calls, number))
        seen.elsewhere.discard(number)
        seen.calls = max(seen.calls, number + 1)
        if seen.elsewhere:
            turns = await self._database.transact(
                sessions.read_turns, seen.stored.attempt_id, list(seen.elsewhere)
            )
            seen.session.restore(turn for turn in turns if turn.number in seen.elsewhere)
            seen.elsewhere -= {turn.number for turn in turns}

    def _session(self, stored: Stored, log: Log) -> Session:
        lease = stored.lease
        journal = Journal(self._writer, lease.hold, stored.attempt_id, log)
        options = lease.run.options.for_task(lease.task)
        return Session(Collector(self._policy, journal, options, lease.group_id))

    async def _fail(self, stored: Stored, fault: Exception) -> None:
        with suppress(LeaseLost):
            retry = isinstance(fault, Fault)
            await self._database.transact(attempts.fail, stored.lease, str(fault), retry=retry)
