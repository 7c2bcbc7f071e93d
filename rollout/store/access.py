"""Granting and revoking access tokens. Only the digest of a secret is stored."""

import hashlib

from sqlalchemy import Update, func, select, update
from sqlalchemy.dialects.postgresql import insert

from rollout.records.access import AccessToken, Role
from rollout.records.errors import Conflict, NotFound
from rollout.store.database import Connection
from rollout.store.schema.access import access_tokens as tokens


def digest_of(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


async def grant(
    connection: Connection, name: str, role: Role, secret: str, *, replace: bool = False
) -> None:
    """A secret that is already known stays as it is, even if it was revoked."""
    await connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(tokens.name))))
    digest = digest_of(secret)
    if known := await connection.scalar(select(tokens.c.name).where(tokens.c.digest == digest)):
        if known != name:
            raise Conflict(f"the tokens '{known}' and '{name}' cannot share a secret")
        return
    if replace:
        await connection.execute(_revocation(name))
    new = insert(tokens).values(digest=digest, name=name, role=role).on_conflict_do_nothing()
    if not (await connection.execute(new)).rowcount:
        raise Conflict(f"there is a token named '{name}'; revoke it, or choose another name")


async def revoke(connection: Connection, name: str) -> None:
    if "\0" in name or not await connection.scalar(select(1).where(tokens.c.name == name)):
        raise NotFound(f"there is no token named '{name}'; `rollout token list` lists them")
    await connection.execute(_revocation(name))


async def by_digest(connection: Connection) -> dict[bytes, AccessToken]:
    """Every token, oldest first."""
    return {
        row.digest: AccessToken(
            row.name, row.role, row.created.timestamp(), row.revoked and row.revoked.timestamp()
        )
        for row in await connection.execute(select(tokens).order_by(tokens.c.created))
    }


def _revocation(name: str) -> Update:
    in_use = update(tokens).where(tokens.c.name == name, tokens.c.revoked.is_(None))
    return in_use.values(revoked=func.now())
