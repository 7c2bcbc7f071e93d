"""Counters that all workers add to, so that one scrape of any server covers the deployment."""

from sqlalchemy import Column, Double, Table, Text

from rollout.store.schema import metadata

counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("label", Text, primary_key=True, comment="a label's value, a bucket's bound, or 'sum'"),
    Column("value", Double, nullable=False),
)
