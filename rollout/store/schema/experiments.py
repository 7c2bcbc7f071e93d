"""The experiments that closed windows."""

from sqlalchemy import Column, Double, Integer, Table

from rollout.store.schema import metadata
from rollout.store.schema.columns import belongs_to

experiments = Table(
    "experiments",
    metadata,
    belongs_to("attempts", primary_key=True),
    Column("turn", Integer, primary_key=True, autoincrement=False, comment="of the main agent"),
    Column("score", Double, comment="private; null without a valid submission"),
    Column("reward", Double, nullable=False),
)
