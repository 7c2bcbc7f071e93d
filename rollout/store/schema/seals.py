"""What each attempt's sandbox was shown to be, and what its agent left in it."""

from sqlalchemy import Column, LargeBinary, Table, Text

from rollout.store.schema import metadata
from rollout.store.schema.columns import belongs_to

seals = Table(
    "seals",
    metadata,
    belongs_to("attempts", primary_key=True),
    Column("evidence", LargeBinary, nullable=False, comment="Evidence as MessagePack, in zstd"),
    Column("changes", Text, comment="the digest of a delta; null if there is none"),
    Column("artifacts", Text, comment="likewise"),
    Column("diff", LargeBinary, comment="of the changes, in zstd; made when first asked for"),
)

deltas = Table(
    "deltas",
    metadata,
    belongs_to("runs", primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False, comment="a Delta as MessagePack, in zstd"),
)
