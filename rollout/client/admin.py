"""What a client with an admin's token can do."""

from rollout.client.connection import Connection
from rollout.client.wire import struct_of
from rollout.records.access import AccessToken, Role
from rollout.v1 import admin_pb2 as pb
from rollout.v1.admin_pb2_grpc import AdminStub


class Admin:
    def __init__(self, connection: Connection) -> None:
        self._stub, self._call = AdminStub(connection.channel), connection.call

    def create_token(self, name: str, role: Role = "trainer") -> str:
        """Return the token's secret, which cannot be read again."""
        request = pb.CreateTokenRequest(name=name, role=role)
        return self._call(lambda: self._stub.CreateToken(request), repeatable=False).secret

    def tokens(self) -> list[AccessToken]:
        found = self._call(lambda: self._stub.ListTokens(pb.ListTokensRequest()))
        return [struct_of(AccessToken, token) for token in found.tokens]

    def revoke_token(self, name: str) -> None:
        self._call(lambda: self._stub.RevokeToken(pb.RevokeTokenRequest(name=name)))

    def delete_run(self, name: str) -> int:
        """Remove a run that is not running, and return how many episodes it had."""
        return self._call(lambda: self._stub.DeleteRun(pb.DeleteRunRequest(name=name))).episodes
