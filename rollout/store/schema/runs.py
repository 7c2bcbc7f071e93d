"""Policies, their runs, and the tasks and groups of each run."""

from sqlalchemy import (
    Column,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    literal_column,
    text,
)

from rollout.store.schema import metadata
from rollout.store.schema.columns import belongs_to, counter, identity, moment

runs = Table(
    "runs",
    metadata,
    identity(),
    Column("name", Text, nullable=False, unique=True),
    Column("policy", Text, nullable=False),
    Column("engine", Text, nullable=False, server_default=""),
    Column("options", Text, nullable=False, comment="RunOptions as JSON"),
    Column("state", Text, nullable=False, server_default="active"),  # or halted, cancelled
    Column("error", Text, nullable=False, server_default=""),
    counter("task_count"),
    counter("next_task"),  # the position of the first task that is not yet in the backlog
    moment("created", default_now=True),
)

tasks = Table(
    "tasks",
    metadata,
    belongs_to("runs", primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("task_id", Text, nullable=False),
    Column("domain", Text, nullable=False, server_default=""),
    Column("body", LargeBinary, nullable=False, comment="the Task as JSON"),
    UniqueConstraint("run_id", "task_id"),
)

groups = Table(
    "groups",
    metadata,
    identity(),
    belongs_to("runs"),
    Column("position", Integer, nullable=False, comment="of its task"),
    Column("task_id", Text, nullable=False),
    Column("unfinished", Integer, nullable=False, comment="episodes that have not ended"),
    Column("version", Integer, nullable=False, comment="no token of the group is older"),
    Index(None, "run_id", "position"),
    Index("groups_unfinished_idx", "run_id", postgresql_where=text("unfinished > 0")),
)

TASK_OF_GROUP = (tasks.c.run_id == groups.c.run_id) & (tasks.c.position == groups.c.position)
UNFINISHED = groups.c.unfinished > literal_column("0")
