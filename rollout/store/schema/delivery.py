"""Units, their teachers' scores, and the batches that lease them."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    exists,
    false,
    func,
    literal_column,
    text,
)

from rollout.store.schema import metadata
from rollout.store.schema.columns import belongs_to, counter, identity, moment

batches = Table(
    "batches",
    metadata,
    identity(),
    belongs_to("runs", index=True),
    Column("consumer", Text, nullable=False),
    Column("key", Text, index=True, comment="of the pull that formed it"),
    Column("size", Integer, nullable=False, comment="units"),
    Column("version", Integer, nullable=False, comment="of the policy when it was formed"),
    Column("staleness", Integer, nullable=False, comment="of its oldest token"),
    moment("expires"),
    moment("acked"),
    Column("step", BigInteger),
)

units = Table(
    "units",
    metadata,
    identity(),
    belongs_to("runs", index=True),
    belongs_to("groups", index=True),
    Column("samples", LargeBinary, nullable=False, comment="Samples as MessagePack"),
    Column("oldest_version", Integer),
    Column("state", Text, nullable=False),  # a UnitState
    Column("batch_id", BigInteger, ForeignKey("batches.id", ondelete="SET NULL"), index=True),
    Column("late", Boolean, nullable=False, server_default=false(), comment="delivered stale"),
    Column("expired", Boolean, nullable=False, server_default=false(), comment="arrays are gone"),
    Column("teacher", Text),
    counter("faults"),  # of its teacher
    moment("scoring_until"),
    Index("units_ready_idx", "run_id", "id", postgresql_where=text("state = 'ready'")),
    Index("units_scoring_idx", "run_id", "id", postgresql_where=text("state = 'scoring'")),
)

# Literals, because a prepared statement with a parameter here could not use the partial indexes.
READY = units.c.state == literal_column("'ready'")
SCORING = units.c.state == literal_column("'scoring'")
LEASED = (batches.c.id == units.c.batch_id) & (batches.c.expires > func.clock_timestamp())
FREE = READY & ~exists().where(LEASED)

teacher_scores = Table(
    "teacher_scores",
    metadata,
    belongs_to("units", primary_key=True),
    Column("episode_id", BigInteger, primary_key=True, autoincrement=False),
    Column("arrays", LargeBinary, nullable=False, comment="each segment's Extras as MessagePack"),
)

recalls = Table(
    "recalls",
    metadata,
    belongs_to("runs", primary_key=True),
    Column("episode_id", BigInteger, primary_key=True, autoincrement=False),
    Column("batch_id", BigInteger, ForeignKey("batches.id", ondelete="CASCADE"), primary_key=True),
)
