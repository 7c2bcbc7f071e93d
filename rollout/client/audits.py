"""Reading, repeating and reviewing audits. It needs an admin's token."""

import getpass
from collections.abc import Callable, Iterable

import msgspec
from google.protobuf.json_format import MessageToDict

from rollout.client.connection import Connection
from rollout.records.audit import Decision, EpisodeAudit
from rollout.v1 import audits_pb2 as pb
from rollout.v1.audits_pb2_grpc import AuditsStub


class Audits:
    def __init__(self, connection: Connection) -> None:
        self._stub, self._call = AuditsStub(connection.channel), connection.call

    def of(self, run: str) -> list[EpisodeAudit]:
        """The audit of every episode of the run that has ended."""
        return self._read(self._stub.List, run)

    def repeat(self, run: str) -> list[EpisodeAudit]:
        """Audit the run again under today's rules, and return the episodes that changed."""
        return self._read(self._stub.Repeat, run)

    def review(self, episode_id: str, key: str, decision: Decision, reason: str) -> EpisodeAudit:
        """Confirm or dismiss a finding, and return its episode's audit as it then stands."""
        request = pb.ReviewRequest(
            episode_id=episode_id,
            finding_key=key,
            decision=decision,
            reason=reason,
            by=getpass.getuser(),
        )
        return _record(self._call(lambda: self._stub.Review(request), repeatable=False))

    def _read(
        self, method: Callable[[pb.AuditsRequest], Iterable[pb.AuditPage]], run: str
    ) -> list[EpisodeAudit]:
        pages = self._call(lambda: list(method(pb.AuditsRequest(run=run))))
        return [_record(episode) for page in pages for episode in page.episodes]


def _record(message: pb.EpisodeAudit) -> EpisodeAudit:
    return msgspec.convert(MessageToDict(message, preserving_proto_field_name=True), EpisodeAudit)
