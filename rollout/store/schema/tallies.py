"""Sums over ended episodes, and their findings, so that no console page reads a whole run."""

from sqlalchemy import Column, Double, Index, Integer, Table, Text, literal_column

from rollout.records.episode import Usage
from rollout.store.schema import metadata
from rollout.store.schema.columns import belongs_to, counter
from rollout.store.schema.episodes import episodes

COUNTS = (
    *("episodes", "completed", "truncated", "failed", "cancelled"),
    *("clean", "attempted", "leaked", "unaudited"),
    *("graded", "passed", "open_findings"),
    *(name for name, kind in Usage.__annotations__.items() if kind is int),
)
SUMS = ("reward", *(name for name, kind in Usage.__annotations__.items() if kind is float))

tallies = Table(
    "tallies",
    metadata,
    belongs_to("runs", primary_key=True),
    Column("facet", Text, primary_key=True),  # a Facet
    Column("key", Text, primary_key=True),
    *map(counter, COUNTS),
    *(Column(name, Double, nullable=False, server_default="0") for name in SUMS),
)

findings = Table(
    "findings",
    metadata,
    belongs_to("episodes", primary_key=True),
    Column("key", Text, primary_key=True),
    belongs_to("runs"),
    Column("rule", Text, nullable=False),
    Column("state", Text, nullable=False),  # open, or a Decision
    Index(None, "state", "episode_id"),
    Index(None, "run_id", "state", "episode_id"),
    Index(None, "run_id", "rule", "state", "episode_id"),
)

# Literals, because a prepared statement with a parameter here could not use the partial indexes.
_ZERO = literal_column("0", Integer)
UNTALLIED = episodes.c.ended.is_not(None) & ~episodes.c.tallied
ALWAYS_PASSES = (tallies.c.graded > _ZERO) & (tallies.c.passed == tallies.c.graded)
NEVER_PASSES = (tallies.c.graded > _ZERO) & (tallies.c.passed == _ZERO)

_facet = (tallies.c.run_id, tallies.c.facet)
WORST_FIRST = (tallies.c.leaked.desc(), tallies.c.attempted.desc(), tallies.c.key)
Index("tallies_worst_idx", *_facet, *WORST_FIRST)
Index("tallies_always_idx", *_facet, tallies.c.key, postgresql_where=ALWAYS_PASSES)
Index("tallies_never_idx", *_facet, tallies.c.key, postgresql_where=NEVER_PASSES)
Index("episodes_untallied_idx", episodes.c.id, postgresql_where=UNTALLIED)
# Over tallied episodes only, so that the queue's own updates do not pay for them.
for _column in (episodes.c.status, episodes.c.verdict):
    Index(None, episodes.c.run_id, _column, episodes.c.id, postgresql_where=episodes.c.tallied)
