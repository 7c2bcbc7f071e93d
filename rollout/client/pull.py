"""Pulls a run's batches, one call each."""

import secrets
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import msgspec

from rollout.client.batch import Batch
from rollout.client.connection import Connection
from rollout.client.leases import Leases
from rollout.client.wire import episodes_of
from rollout.v1.batches_pb2 import PullRequest


def pull(
    connection: Connection, leases: Leases, request: PullRequest, track: Callable[[Any], Any]
) -> Iterator[Batch]:
    def one() -> Batch | None:
        responses = track(leases.stub.Pull(request))
        if not (first := next(responses, None)):
            return None
        head = first.head
        leases.hold(head.batch_id, request.lease_seconds)
        try:
            parts = chain.from_iterable(each.parts for each in chain([first], responses))
            episodes = list(episodes_of(parts))
        except BaseException:
            leases.release(head.batch_id)
            raise
        sampling = msgspec.json.decode(head.sampling_json)
        return Batch(
            head.batch_id, episodes, sampling, head.policy_version, list(head.recalled), leases
        )

    while True:
        request.key = secrets.token_hex(8)
        if not (batch := connection.call(one)):
            return
        yield batch
