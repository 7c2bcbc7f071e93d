"""Runs migrations on the connection that `database.alembic_config` was given."""

from alembic import context

from rollout.store.schema import whole_schema

context.configure(context.config.attributes["connection"], target_metadata=whole_schema())
context.run_migrations()
