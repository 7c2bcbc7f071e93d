from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from rollout.store.database import open_database
from rollout.store.schema import whole_schema


async def test_the_migrations_arrive_at_the_declared_schema(database_url):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        return compare_metadata(context, whole_schema())

    async with open_database(database_url) as database, database.engine.connect() as connection:
        assert await connection.run_sync(differences) == []
