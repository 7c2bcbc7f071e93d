"""The client, for plain Python."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rollout.client.admin import Admin
from rollout.client.audits import Audits
from rollout.client.batch import Batch
from rollout.client.connection import Connection, Stream
from rollout.client.files import What, download
from rollout.client.leases import Leases
from rollout.client.pull import pull
from rollout.client.sessions import open_session, sessions
from rollout.client.status import as_rollout_errors
from rollout.client.training import Publishing, RunControls
from rollout.client.wire import episodes_of, struct_of
from rollout.records.episode import Episode
from rollout.records.errors import Unavailable
from rollout.records.run import RunStatus
from rollout.v1 import runs_pb2 as pb
from rollout.v1.batches_pb2 import PullRequest
from rollout.v1.runs_pb2_grpc import RunsStub

if TYPE_CHECKING:
    from rollout.tasks import TaskSource


class Client(Publishing):
    def __init__(
        self,
        address: str = "localhost:50051",
        *,
        token: str | None = None,
        tls_ca: str | Path | None = None,
    ) -> None:
        """The token and the certificate authority default to ROLLOUT_TOKEN and ROLLOUT_TLS_CA."""
        self.connection = Connection(address, token, tls_ca)
        super().__init__(self.connection)
        self.admin = Admin(self.connection)
        self.audits = Audits(self.connection)
        self.leases = Leases(self.connection)
        self.stub = RunsStub(self.connection.channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give back the batches that were not acknowledged, and disconnect."""
        self.leases.release_all()
        self.connection.channel.close()

    def submit(
        self, tasks: "TaskSource", *, name: str = "", limit: int | None = None, **options: Any
    ) -> "Run":
        """Start a run of a task file or of task objects, or resume the run of this name."""
        from rollout.client.submit import submit  # the readers are slow to import

        return Run(self, submit(self.connection, tasks, name, limit, options).name)

    def run(self, name: str) -> "Run":
        """An existing run. Raises `NotFound` if there is none."""
        run = Run(self, name)
        run.status()
        return run

    def download(self, episode_id: str, what: What = "diff") -> bytes:
        """An episode's unified diff, or a tar archive of its changed files or its artifacts."""
        return download(self.connection, episode_id, what)

    def runs(self) -> list[RunStatus]:
        found = self.connection.call(lambda: list(self.stub.List(pb.ListRequest())))
        return [struct_of(RunStatus, run) for run in found]


class Run(RunControls):
    def __init__(self, client: Client, name: str) -> None:
        super().__init__(client.connection)
        self.client, self.name = client, name
        client.last_opened = name
        self._stub, self._call, self._named = (
            client.stub,
            client.connection.call,
            pb.RunName(name=name),
        )

    open_session = open_session
    sessions = sessions

    def add(self, tasks: "TaskSource") -> None:
        """Give the run more tasks. Those whose ids it already has are left as they are."""
        self.client.submit(tasks, name=self.name, **json.loads(self.status().options_json))

    def status(self) -> RunStatus:
        return struct_of(RunStatus, self._call(lambda: self._stub.Get(self._named)))

    def cancel(self) -> RunStatus:
        return struct_of(RunStatus, self._call(lambda: self._stub.Cancel(self._named)))

    def watch(self) -> Stream[RunStatus]:
        """The run's status as it changes, until it is no longer running."""

        def statuses(track: Callable[[Any], Any]) -> Iterator[RunStatus]:
            def connect() -> Iterator[pb.Run]:
                call = track(self._stub.Watch(self._named))
                return chain([next(call)], call)

            while True:
                updates = self._call(connect)
                with suppress(Unavailable), as_rollout_errors():  # the server is restarting
                    yield from (struct_of(RunStatus, update) for update in updates)
                    return

        return Stream(statuses)

    def wait(self) -> RunStatus:
        *_, last = self.watch()
        return last

    def batches(
        self, groups: int = 1, lease_seconds: float = 600, *, tool_calls: bool = True
    ) -> Stream[Batch]:
        """Batches of whole groups, until the run has no more. Acknowledge each once it is used.

        Leases are renewed while this client is open; `lease_seconds` is how long a batch waits for
        a trainer that has died. Without `tool_calls`, episodes lack them and arrive sooner.
        """
        leases, self.client.last_pulled = self.client.leases, self.name
        request = PullRequest(
            run=self.name,
            groups=groups,
            lease_seconds=lease_seconds,
            consumer=leases.consumer,
            without_tool_calls=not tool_calls,
        )
        return Stream(partial(pull, self.client.connection, leases, request))

    def episodes(self, *, heads_only: bool = False, conversations: bool = False) -> Stream[Episode]:
        """Every episode that has ended, failed ones too. Nothing is leased."""
        request = pb.EpisodesRequest(
            run=self.name, heads_only=heads_only, conversations=conversations
        )

        def read(track: Callable[[Any], Any]) -> Iterator[Episode]:
            responses = track(self._stub.Episodes(request))
            return episodes_of(chain.from_iterable(each.parts for each in responses))

        return Stream(read)

    def verify(self, tolerance: float | None = None) -> Stream[pb.Verification]:
        """Score each stored segment again on the engine."""
        request = pb.VerifyRequest(run=self.name, tolerance=tolerance)
        return Stream(lambda track: track(self._stub.Verify(request)))
