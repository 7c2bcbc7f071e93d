"""Opens what a worker needs, from settings."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack, asynccontextmanager

from rollout.agents.roster import open_roster
from rollout.engines import Engine
from rollout.engines.vllm import VllmEngine
from rollout.extensions import load_extensions
from rollout.records.errors import InvalidInput
from rollout.records.settings import Settings
from rollout.records.settings.service import StoreSettings
from rollout.runtime.services import Services
from rollout.store.database import Database, open_database
from rollout.store.embedded import embedded_postgres
from rollout.store.journal import LogWriter
from rollout.tokens.model import ChatModel, load_chat_model
from rollout.tokens.policy import Policy
from sandboxes.pool import Pool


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
async def open_services(settings: Settings, database: Database) -> AsyncIterator[Services]:
    assert settings.model
    extensions = load_extensions(settings)
    model = await asyncio.to_thread(load_chat_model, settings.model, settings.chat_template)
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(_engine(settings, settings.model, model))
        yield Services(
            database=database,
            policy=await Policy.connect(settings.model, model, engine, database),
            log_writer=await stack.enter_async_context(LogWriter(database)),
            sandboxes=await stack.enter_async_context(Pool(settings.sandbox)),
            extensions=extensions,
            roster=await stack.enter_async_context(open_roster(settings, database, extensions)),
        )


def _engine(settings: Settings, name: str, model: ChatModel) -> AbstractAsyncContextManager[Engine]:
    if settings.engine:
        key = settings.engine_api_key.get_secret_value() if settings.engine_api_key else None
        return VllmEngine(settings.engine, patience=settings.engine_patience, api_key=key)
    try:
        from rollout.engines.transformers import TransformersEngine
    except ImportError as error:
        raise InvalidInput(
            "give the URL of a vLLM server with --engine, or install the `transformers` extra "
            f"to run the model in this process ({error})"
        ) from error
    return TransformersEngine(name, model.vocabulary.decode)
