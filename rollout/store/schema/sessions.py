"""The sessions of harnesses that run elsewhere."""

from sqlalchemy import BigInteger, Column, Double, LargeBinary, Table, Text

from rollout.store.schema import metadata
from rollout.store.schema.columns import belongs_to, counter

sessions = Table(
    "sessions",
    metadata,
    Column("id", Text, primary_key=True, comment="also the worker that holds the episode"),
    Column("key_digest", LargeBinary, nullable=False),
    belongs_to("episodes", index=True),
    Column("fence", BigInteger, nullable=False),
    Column("attempt_id", BigInteger, nullable=False),
    Column("lease_seconds", Double, nullable=False),
    counter("calls"),  # each takes the next number, so that no two servers write the same turn
    Column("truncation", Text, nullable=False, server_default=""),
)
