"""What each run has yet to play, and the pace that its trainer sets."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table, exists, false

from rollout.store.schema import metadata
from rollout.store.schema.columns import belongs_to, identity
from rollout.store.schema.runs import runs

backlog = Table(
    "backlog",
    metadata,
    identity(),
    belongs_to("runs"),
    Column("position", Integer, nullable=False, comment="of a task"),
    Column("epoch", Integer, nullable=False, comment="in which it is next played"),
    Column("rank", BigInteger, nullable=False, comment="its place in that epoch"),
    Column("plays", Integer, nullable=False, comment="that are left, one in each epoch"),
    Index(None, "run_id", "epoch", "rank"),
)

paces = Table(
    "paces",
    metadata,
    belongs_to("runs", primary_key=True),
    Column("paused", Boolean, nullable=False, server_default=false()),
    Column("batch_size", Integer, nullable=False, server_default="0", comment="of the last pull"),
    Column("served", Integer, comment="the version of the last batch, until another is asked for"),
)

# Conditions on `runs`. Its tasks from `next_task` on have not yet entered the backlog.
UNADMITTED = (runs.c.next_task < runs.c.task_count) | exists().where(backlog.c.run_id == runs.c.id)
PAUSED = exists().where(paces.c.run_id == runs.c.id, paces.c.paused)
