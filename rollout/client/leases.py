"""Keeps a client's unacknowledged batches leased for as long as it lives."""

import secrets
import socket
import threading
from contextlib import suppress

from rollout.client.connection import Connection
from rollout.records.errors import RolloutError
from rollout.v1.batches_pb2 import AckRequest, RenewRequest
from rollout.v1.batches_pb2_grpc import BatchesStub

CALL_SECONDS = 30


class Leases:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.stub = BatchesStub(connection.channel)
        self.consumer = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._held: dict[int, threading.Event] = {}

    def hold(self, batch_id: int, seconds: float) -> None:
        self._held[batch_id] = done = threading.Event()
        threading.Thread(target=self._keep, args=(batch_id, seconds, done), daemon=True).start()

    def acknowledge(self, batch_id: int, step: int | None) -> None:
        try:
            self._connection.call(lambda: self.stub.Ack(AckRequest(batch_id=batch_id, step=step)))
        finally:
            self._drop(batch_id)

    def release(self, batch_id: int) -> None:
        if self._drop(batch_id):
            self._renew(batch_id, 0)

    def release_all(self) -> None:
        for batch_id in list(self._held):
            self.release(batch_id)

    def _drop(self, batch_id: int) -> bool:
        if done := self._held.pop(batch_id, None):
            done.set()
        return done is not None

    def _keep(self, batch_id: int, seconds: float, done: threading.Event) -> None:
        while not done.wait(seconds / 4):
            self._renew(batch_id, seconds)

    def _renew(self, batch_id: int, seconds: float) -> None:
        request = RenewRequest(batch_id=batch_id, lease_seconds=seconds)
        # A lease that cannot be renewed passes; `acknowledge` says so if that mattered.
        with suppress(RolloutError, ValueError):  # a ValueError means the channel is closed
            self._connection.call(lambda: self.stub.Renew(request, CALL_SECONDS), repeatable=False)
