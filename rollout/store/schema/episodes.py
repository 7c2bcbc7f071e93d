"""Episodes, which are also the queue; the workers that hold them; their attempts and logs."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    literal_column,
    text,
)

from rollout.records.episode import Usage
from rollout.store.schema import metadata
from rollout.store.schema.columns import belongs_to, counter, identity, moment

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("host", Text, nullable=False),
    Column("policy", Text, nullable=False),
    Column("slots", Integer, nullable=False),
    Column("draining", Boolean, nullable=False, server_default="false"),
    moment("expires"),
)

episodes = Table(
    "episodes",
    metadata,
    identity(),
    belongs_to("runs"),
    belongs_to("groups", index=True),
    Column("status", Text, nullable=False, server_default="queued"),  # running, then a Status
    Column("worker", Text),
    counter("fence"),  # raised whenever the episode changes hands; every write must match it
    counter("faults"),
    Column("attempt_id", BigInteger, comment="the latest attempt"),
    Column("checkpoint", LargeBinary, comment="null unless that attempt can be taken over"),
    counter("takeovers"),  # of that attempt
    Column("reward", Double),
    Column("verdict", Text),
    counter("trained_tokens"),
    Column("oldest_version", Integer),
    Column("newest_version", Integer),
    *(
        Column(name, Double if kind is float else BigInteger, nullable=False, server_default="0")
        for name, kind in Usage.__annotations__.items()
    ),
    Column("outcome", LargeBinary, comment="the Outcome as MessagePack"),
    moment("ended"),
    Column("tallied", Boolean, nullable=False, server_default="false", comment="for the console"),
    Index(None, "run_id", "id"),
    Index("episodes_queued_idx", "run_id", "id", postgresql_where=text("status = 'queued'")),
    Index("episodes_running_idx", "worker", postgresql_where=text("status = 'running'")),
)

# Literals, because a prepared statement with a parameter here could not use the partial indexes.
QUEUED = episodes.c.status == literal_column("'queued'")
RUNNING = episodes.c.status == literal_column("'running'")
LIVE = QUEUED | RUNNING

attempts = Table(
    "attempts",
    metadata,
    identity(),
    belongs_to("episodes", index=True),
    Column("sandbox", Text, comment="a handle to attach to"),
    Column("fault", Text),
    moment("started", default_now=True),
)

# No foreign key: checking one would lock a second row on every turn.
log = Table(
    "log",
    metadata,
    Column("attempt_id", BigInteger, primary_key=True, autoincrement=False),
    Column("agent", Text, primary_key=True),
    Column("turn", Integer, primary_key=True, autoincrement=False),
    Column("part", SmallInteger, primary_key=True, comment="0 for the turn, then its tool results"),
    Column("arrays", LargeBinary),
    Column("body", LargeBinary, nullable=False),
)
