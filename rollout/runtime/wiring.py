"""Opens what a worker needs, from settings."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager

from rollout.agents.roster import open_roster
from rollout.engines import Engine
from rollout.engines.opening import open_engines
from rollout.engines.replicas import Replicas
from rollout.extensions import load_extensions
from rollout.gateway.agents import HARNESSES
from rollout.gateway.outside import OutsideSessions
from rollout.grading.kit import open_kit
from rollout.records.settings import Settings
from rollout.records.settings.service import StoreSettings
from rollout.runtime.experiments import Experiments
from rollout.runtime.sandboxes import make_pool
from rollout.runtime.services import Services
from rollout.store.database import Database, open_database
from rollout.store.embedded import embedded_postgres
from rollout.store.journal import LogWriter
from rollout.tokens.model import load_chat_model
from rollout.tokens.policy import open_policy
from rollout.tools.tool import tool


@asynccontextmanager
async def open_store(settings: StoreSettings) -> AsyncIterator[Database]:
    with ExitStack() as stack:
        if settings.database_url:
            url = settings.database_url.get_secret_value()
        else:
            url = stack.enter_context(embedded_postgres(settings.home))
        async with open_database(url) as database:
            yield database


@asynccontextmanager
async def open_services(
    settings: Settings, database: Database, engine: Engine | None = None
) -> AsyncIterator[Services]:
    """`engine` is a trainer's own, in place of those that the settings name."""
    assert settings.model
    extensions = load_extensions(settings)
    model = await asyncio.to_thread(load_chat_model, settings.model, settings.chat_template)
    async with AsyncExitStack() as stack:
        servers = open_engines(
            settings.model, settings, settings.engine_patience, model.vocabulary.decode
        )
        engines = Replicas[Engine](
            [engine] if engine else await stack.enter_async_context(servers),
            settings.engine_patience,
        )
        policy = await stack.enter_async_context(
            open_policy(settings.model, model, engines, database)
        )
        pool = await stack.enter_async_context(await make_pool(settings, database))
        log_writer = await stack.enter_async_context(LogWriter(database))
        yield Services(
            auditing=settings,
            database=database,
            policy=policy,
            log_writer=log_writer,
            outside=await stack.enter_async_context(OutsideSessions(database, log_writer, policy)),
            sandboxes=pool,
            grading=await stack.enter_async_context(open_kit(settings, pool, extensions)),
            extensions=extensions,
            roster=await stack.enter_async_context(
                open_roster(
                    settings,
                    database,
                    extensions,
                    tools=[tool(Experiments(database).run_experiment)],
                    agents=HARNESSES,
                )
            ),
        )
