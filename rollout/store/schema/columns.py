"""Kinds of column that many tables have."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Column, DateTime, ForeignKey, Identity, func


def identity() -> Column[int]:
    return Column("id", BigInteger, Identity(), primary_key=True)


def belongs_to(table: str, **options: Any) -> Column[int]:
    """A reference, such as `run_id` to `runs`, that is deleted with its target."""
    target = ForeignKey(f"{table}.id", ondelete="CASCADE")
    return Column(f"{table.removesuffix('s')}_id", BigInteger, target, nullable=False, **options)


def counter(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def moment(name: str, *, default_now: bool = False) -> Column[datetime]:
    default = func.now() if default_now else None
    return Column(name, DateTime(timezone=True), nullable=not default_now, server_default=default)
