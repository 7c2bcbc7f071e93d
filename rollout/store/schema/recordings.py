"""Recorded results of outside tools. They outlive the runs that made them."""

from sqlalchemy import BigInteger, Column, LargeBinary, Table, Text

from rollout.store.schema import metadata
from rollout.store.schema.columns import moment

recordings = Table(
    "recordings",
    metadata,
    Column("name", Text, primary_key=True),
    Column("call", LargeBinary, primary_key=True, comment="a digest of the tool and its input"),
    Column("run_id", BigInteger, nullable=False, comment="the run that recorded it"),
    Column("output", LargeBinary, nullable=False),
    moment("recorded", default_now=True),
)
