"""The one place that decides whether a caller may make a call, over gRPC or HTTP.

A listener is open only while it is on loopback and the database has never held a token.
"""

import asyncio
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress

import grpc
from aiohttp import BasicAuth, web
from aiohttp.typedefs import Handler, Middleware

from rollout.records.access import ROLES, AccessToken, Role, is_loopback
from rollout.records.errors import Denied, InvalidInput
from rollout.records.settings.access import AccessSettings
from rollout.store import access
from rollout.store.database import Database

FRESH_SECONDS = 1.0


class Unauthenticated(Denied):
    """The caller showed no token, or one that is unknown or revoked."""


class Gate:
    def __init__(self, database: Database, settings: AccessSettings) -> None:
        self._database, self._settings = database, settings
        self._tokens: dict[bytes, AccessToken] = {}
        self._stale_at = 0.0
        self._reading = asyncio.Lock()

    async def grant_configured_tokens(self) -> None:
        for role in ROLES:
            if secret := getattr(self._settings, f"{role}_token"):
                text = secret.get_secret_value()
                await self._database.transact(access.grant, role, role, text, replace=True)

    async def check_exposure(self, address: str) -> str:
        """Return the host of HOST:PORT, if it is safe to listen there."""
        host, settings = address.rpartition(":")[0], self._settings
        if is_loopback(host):
            return host
        if await self.is_open():
            raise InvalidInput(
                f"{address} is not a loopback address, so it needs an access token: "
                "run `rollout token create NAME --role admin`, or set ROLLOUT_ADMIN_TOKEN"
            )
        if not (settings.tls_cert or settings.behind_tls_proxy):
            raise InvalidInput(
                f"{address} is not a loopback address, so it needs TLS: "
                "give --tls-cert and --tls-key, or --behind-tls-proxy"
            )
        return host

    async def is_open(self) -> bool:
        async with self._reading:
            if time.monotonic() > self._stale_at:
                self._tokens = await self._database.transact(access.by_digest)
                self._stale_at = time.monotonic() + FRESH_SECONDS
        return not self._tokens

    def forget(self) -> None:
        """Read the tokens again before the next decision."""
        self._stale_at = 0

    async def name_of(self, authorization: str) -> str | None:
        """The name of the valid token in this value of an Authorization header."""
        await self.is_open()
        token = self._tokens.get(access.digest_of(_secret_in(authorization)))
        return token.name if token and not token.revoked else None

    async def admit(self, authorization: str, role: Role) -> None:
        """Raise `Denied` unless this value of an Authorization header allows the role."""
        if await self.is_open():
            return
        if not (secret := _secret_in(authorization)):
            raise Unauthenticated("this service needs an access token; set ROLLOUT_TOKEN")
        token = self._tokens.get(access.digest_of(secret))
        if not token or token.revoked:
            raise Unauthenticated("the access token is unknown or revoked")
        if not token.may_act_as(role):
            raise Denied(f"this needs the {role} role, and '{token.name}' is a {token.role} token")

    def middleware(self, roles: Mapping[str, Role | None]) -> Middleware:
        """`roles` go by the first part of a route. None is public; one not named is for admins."""

        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            resource = request.match_info.route.resource
            section = "/".join(resource.canonical.split("/")[:2]) if resource else ""
            if role := roles.get(section, "admin"):
                await self._admit_request(request, role)
            return await handler(request)

        return guard

    async def _admit_request(self, request: web.Request, role: Role) -> None:
        # Or any web page could reach an open service, under a name that it points at loopback.
        if await self.is_open() and not is_loopback(request.url.host or ""):
            raise web.HTTPForbidden(text="without tokens, the service answers only to localhost\n")
        try:
            await self.admit(request.headers.get("Authorization", ""), role)
        except Denied as error:
            # A browser asks for the token on a 401, and also needs one to ask for a better token.
            if isinstance(error, Unauthenticated) or "Sec-Fetch-Mode" in request.headers:
                challenge = {"WWW-Authenticate": 'Basic realm="Rollout: a token as the password"'}
                raise web.HTTPUnauthorized(text=f"{error}\n", headers=challenge) from None
            raise web.HTTPForbidden(text=f"{error}\n") from None

    def http_tls(self) -> ssl.SSLContext | None:
        cert, key = self._settings.tls_cert, self._settings.tls_key
        if not cert:
            if key:
                raise InvalidInput("--tls-key needs --tls-cert")
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(cert, key, password="")
        except OSError as error:
            raise InvalidInput(f"{cert} is not a PEM certificate with its key: {error}") from None
        return context

    def grpc_tls(self) -> grpc.ServerCredentials | None:
        if not (self.http_tls() and (cert := self._settings.tls_cert)):
            return None
        key = self._settings.tls_key or cert
        return grpc.ssl_server_credentials([(key.read_bytes(), cert.read_bytes())])


def _secret_in(authorization: str) -> str:
    scheme, _, value = authorization.partition(" ")
    with suppress(ValueError):
        return str(BasicAuth.decode(authorization).password).strip()
    return value.strip() if scheme.lower() == "bearer" else ""
