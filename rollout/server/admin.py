"""The `Admin` service."""

import re
import secrets
from typing import Any

from msgspec import structs

from rollout.records.access import ROLES
from rollout.records.errors import InvalidInput
from rollout.server.backend import Backend
from rollout.store import access, retention, runs
from rollout.v1 import admin_pb2 as pb
from rollout.v1.admin_pb2_grpc import AdminServicer

TOKEN_NAME = re.compile(r"\w[\w.@-]{0,63}")


class Admin(AdminServicer):
    def __init__(self, backend: Backend) -> None:
        self._database, self._gate = backend.database, backend.gate

    async def CreateToken(self, request: pb.CreateTokenRequest, context: Any) -> pb.TokenSecret:
        if not TOKEN_NAME.fullmatch(request.name):
            raise InvalidInput("a token's name is up to 64 letters, digits and _.@-")
        if not (role := next((each for each in ROLES if each == request.role), None)):
            raise InvalidInput(f"'role' must be one of {', '.join(ROLES)}")
        secret = f"rollout_{secrets.token_urlsafe(32)}"
        await self._database.transact(access.grant, request.name, role, secret)
        self._gate.forget()
        return pb.TokenSecret(secret=secret)

    async def ListTokens(self, request: pb.ListTokensRequest, context: Any) -> pb.TokenList:
        tokens = (await self._database.transact(access.by_digest)).values()
        return pb.TokenList(tokens=[pb.AccessToken(**structs.asdict(each)) for each in tokens])

    async def RevokeToken(self, request: pb.RevokeTokenRequest, context: Any) -> pb.RevokedToken:
        await self._database.transact(access.revoke, request.name)
        self._gate.forget()
        return pb.RevokedToken()

    async def DeleteRun(self, request: pb.DeleteRunRequest, context: Any) -> pb.DeletedRun:
        run = await self._database.transact(runs.find, request.name)
        return pb.DeletedRun(episodes=await retention.delete_run(self._database, run))
