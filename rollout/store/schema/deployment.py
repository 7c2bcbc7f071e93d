"""The name that marks the sandboxes of this database's workers."""

from sqlalchemy import Boolean, Column, Table, Text, true

from rollout.store.schema import metadata

deployment = Table(
    "deployment",
    metadata,
    Column("only", Boolean, primary_key=True, server_default=true()),
    Column("id", Text, nullable=False),
)
