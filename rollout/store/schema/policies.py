"""The versions of each policy's weights. The highest is the current one."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, Integer, Table, Text

from rollout.store.schema import metadata
from rollout.store.schema.columns import moment

policy_versions = Table(
    "policy_versions",
    metadata,
    Column("policy", Text, primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("label", Text, nullable=False, comment="what the engines call these weights"),
    Column("folder", Text),
    Column("fingerprint", Text),
    Column("run_id", BigInteger, ForeignKey("runs.id", ondelete="SET NULL")),
    moment("created", default_now=True),
    Index(None, "policy", "label"),
)
