"""Units, and the batches that lease them."""

from sqlalchemy import (
    BigInteger,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)

from rollout.store.schema import metadata
from rollout.store.schema.columns import belongs_to, identity, moment

batches = Table(
    "batches",
    metadata,
    identity(),
    belongs_to("runs", index=True),
    Column("consumer", Text, nullable=False),
    Column("size", Integer, nullable=False, comment="units"),
    moment("expires"),
    moment("acked"),
    Column("step", BigInteger),
)

units = Table(
    "units",
    metadata,
    identity(),
    belongs_to("runs"),
    belongs_to("groups", index=True),
    Column("samples", LargeBinary, nullable=False, comment="Samples as MessagePack"),
    Column("oldest_version", Integer),
    Column("state", Text, nullable=False),  # ready, acked, or why it is not delivered
    Column("batch_id", BigInteger, ForeignKey("batches.id", ondelete="SET NULL"), index=True),
    Index("units_ready_idx", "run_id", "id", postgresql_where=text("state = 'ready'")),
)
