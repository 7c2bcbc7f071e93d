"""Access tokens. A revoked one stays, so that its secret can never come back into use."""

from sqlalchemy import Column, Index, LargeBinary, Table, Text, text

from rollout.store.schema import metadata
from rollout.store.schema.columns import moment

access_tokens = Table(
    "access_tokens",
    metadata,
    Column("digest", LargeBinary, primary_key=True, comment="SHA-256 of the secret"),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    moment("created", default_now=True),
    moment("revoked"),
    Index(None, "name", unique=True, postgresql_where=text("revoked IS NULL")),
)
