"""Downloads what an episode's agent left."""

from typing import Literal

from rollout.client.connection import Connection
from rollout.v1.files_pb2 import DownloadRequest
from rollout.v1.files_pb2_grpc import FilesStub

What = Literal["diff", "changes", "artifacts"]


def download(connection: Connection, episode_id: str, what: What) -> bytes:
    stub, request = FilesStub(connection.channel), DownloadRequest(episode_id=episode_id, what=what)
    return connection.call(lambda: b"".join(piece.data for piece in stub.Download(request)))
