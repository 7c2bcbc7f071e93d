"""Sessions, for a harness that runs outside the service."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from urllib.parse import urlsplit

import orjson

from rollout.client.connection import Connection
from rollout.v1 import sessions_pb2 as pb
from rollout.v1.sessions_pb2_grpc import SessionsStub

if TYPE_CHECKING:
    from rollout.client.sync import Run

POLL_SECONDS = 0.25


class Finished(NamedTuple):
    status: str  # "failed" if the attempt was discarded
    reward: float | None


class Session:
    """One episode. Leaving its `with` block finishes it, or after an exception gives it back."""

    def __init__(self, connection: Connection, opened: pb.Session, base_url: str | None) -> None:
        self._connection, self._id = connection, opened.id
        self.episode_id, self.api_key = opened.episode_id, opened.key
        self.task: dict[str, Any] = orjson.loads(opened.task_json)
        url = urlsplit(opened.url)
        if url.hostname in ("0.0.0.0", "::"):  # the server does not know its own name
            url = url._replace(netloc=f"{connection.address.rpartition(':')[0]}:{url.port}")
        self.anthropic_url = base_url.rstrip("/") + url.path if base_url else url.geturl()
        self.openai_url = f"{self.anthropic_url}/v1"
        self.finished: Finished | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if not self.finished:
            self.finish(fault=repr(error)[:2000] if error else "")

    def finish(
        self, reward: float | None = None, *, answer: str | None = None, fault: str = ""
    ) -> Finished:
        """Without a reward, the task's grader scores the answer. A fault discards the attempt."""
        request = pb.FinishRequest(id=self._id, reward=reward, answer=answer, fault=fault)
        ended = self._connection.call(
            lambda: SessionsStub(self._connection.channel).Finish(request)
        )
        self.finished = Finished(ended.status, ended.reward if ended.HasField("reward") else None)
        return self.finished


def open_session(
    run: "Run", *, lease_seconds: float = 900, base_url: str | None = None
) -> Session | None:
    """A session for the next episode of a run with `outside=True`, or None if none is waiting.

    It ends after `lease_seconds` without a model call. `base_url` is where the harness reaches the
    service's HTTP listener, if that is behind a proxy.
    """
    connection = run.client.connection
    request = pb.OpenRequest(run=run.name, lease_seconds=lease_seconds)
    opened = connection.call(lambda: SessionsStub(connection.channel).Open(request))
    return Session(connection, opened.session, base_url) if opened.HasField("session") else None


def sessions(run: "Run", **options: Any) -> Iterator[Session]:
    """`open_session`, again and again until every episode of the run has ended."""
    while True:
        if session := open_session(run, **options):
            yield session
        elif run.status().state in ("running", "paused"):
            time.sleep(POLL_SECONDS)
        else:
            return
