"""What a trainer does besides pulling. `Client` and `Run` get these methods from here."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from rollout.client.connection import Connection
from rollout.records.accounts import Accounts
from rollout.records.errors import RolloutError
from rollout.v1 import training_pb2 as pb
from rollout.v1.training_pb2_grpc import TrainingStub


class Publishing:
    """New weights. While a run trains a policy, only that run may publish to it.

    A client publishes through the run that it last pulled from, or else last opened.
    """

    last_pulled = last_opened = ""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._training = connection, TrainingStub(connection.channel)

    @property
    def _publisher(self) -> str:
        return self.last_pulled or self.last_opened

    def publish(self, folder: str | os.PathLike[str]) -> int:
        """Load a checkpoint or a LoRA adapter on every engine, and return its version."""
        path, key = str(Path(folder).expanduser().absolute()), secrets.token_hex(8)
        request = pb.PublishRequest(run=self._publisher, folder=path, key=key)
        return self._connection.call(lambda: self._training.Publish(request)).version

    def begin_update(self) -> None:
        """Pause the engines, to push weights into them. They serve again after `end_update`."""
        request = pb.UpdateRequest(run=self._publisher)
        self._connection.call(lambda: self._training.BeginUpdate(request))

    def end_update(self, *, failed: bool = False) -> int:
        """Make the pushed weights the next version, and return the version now served."""
        request = pb.UpdateRequest(run=self._publisher, key="" if failed else secrets.token_hex(8))
        return self._connection.call(lambda: self._training.EndUpdate(request)).version

    @contextmanager
    def updating_weights(self) -> Iterator[None]:
        """`begin_update` and `end_update` around a block. An error in it makes no version."""
        self.begin_update()
        try:
            yield
        except BaseException:
            with suppress(RolloutError):
                self.end_update(failed=True)
            raise
        self.end_update()


class RunControls(Publishing):
    name: str

    @property
    def _publisher(self) -> str:
        return self.name

    def rewind(self, step: int) -> int:
        """After restoring the checkpoint of `step`, have later steps' groups delivered again.

        Returns their number. Batches that are still leased are taken back too.
        """
        request = pb.RewindRequest(run=self.name, step=step)
        return self._connection.call(lambda: self._training.Rewind(request)).groups

    def pause(self) -> None:
        """Start no more episodes until `resume`. Those under way finish."""
        self._set_paused(True)

    def resume(self) -> None:
        self._set_paused(False)

    def accounts(self) -> Accounts:
        """Where the run's sampled tokens went."""
        request = pb.AccountsRequest(run=self.name)
        reply = self._connection.call(lambda: self._training.GetAccounts(request))
        return msgspec.json.decode(reply.json, type=Accounts)

    def _set_paused(self, paused: bool) -> None:
        request = pb.PauseRequest(run=self.name, paused=paused)
        self._connection.call(lambda: self._training.SetPaused(request))
