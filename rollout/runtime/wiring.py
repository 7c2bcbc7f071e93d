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
from rollout.records.errors import InvalidInput
from rollout.records.settings import Settings
from rollout.records.settings.service import StoreSettings
from rollout.runtime.experiments import Experiments
from rollout.runtime.sandboxes import make_pool
from rollout.runtime.services import Services
from rollout.store.database import Database, open_database
from rollout.store.embedded import embedded_postgres
from rollout.store.journal import LogWriter
from rollout.tokens.chat_api import ChatApi
from rollout.tokens.model import load_chat_model
from rollout.tokens.policy import Policy, open_policy
from rollout.tokens.text import TextPolicy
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
    extensions = load_extensions(settings)
    async with AsyncExitStack() as stack:
        policy = await _open_policy(settings, database, engine, stack)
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


async def _open_policy(
    settings: Settings, database: Database, engine: Engine | None, stack: AsyncExitStack
) -> Policy:
    assert settings.model
    if settings.chat_api:
        if settings.engine:
            raise InvalidInput("give --engine or --chat-api, not both")
        key = settings.engine_api_key.get_secret_value() if settings.engine_api_key else None
        api = ChatApi(settings.chat_api, patience=settings.engine_patience, api_key=key)
        return TextPolicy(settings.model, await stack.enter_async_context(api))
    model = await asyncio.to_thread(load_chat_model, settings.model, settings.chat_template)
    servers = open_engines(
        settings.model, settings, settings.engine_patience, model.vocabulary.decode
    )
    engines = Replicas[Engine](
        [engine] if engine else await stack.enter_async_context(servers),
        settings.engine_patience,
    )
    return await stack.enter_async_context(open_policy(settings.model, model, engines, database))
