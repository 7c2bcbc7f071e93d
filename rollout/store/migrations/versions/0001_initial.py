"""The first schema."""

from alembic import op

from rollout.store.schema import whole_schema

revision = "0001"
down_revision = None


def upgrade() -> None:
    whole_schema().create_all(op.get_bind())
    # Both are compressed already. Arrays stay in the row, where a pull reads them fastest.
    op.execute("ALTER TABLE log ALTER arrays SET STORAGE MAIN, ALTER body SET STORAGE EXTERNAL")
