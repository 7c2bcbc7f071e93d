"""Opens a model's engines from its settings."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from rollout.engines import ModelServer
from rollout.engines.vllm import VllmEngine
from rollout.records.errors import InvalidInput
from rollout.records.settings.engine import EngineSettings
from rollout.records.settings.training import TeacherSettings

REPLICA_PATIENCE = 1  # seconds that a request waits for one of several engines


@asynccontextmanager
async def open_engines(
    model: str,
    settings: EngineSettings | TeacherSettings,
    patience: float,
    decode: Callable[[Sequence[int]], str],
) -> AsyncIterator[list[ModelServer]]:
    """The vLLM servers at the URLs or, without any, transformers in this process."""
    if urls := settings.engine:
        api_key = settings.engine_api_key
        addresses, key = urls.split(","), api_key.get_secret_value() if api_key else None
        patience = patience if len(addresses) == 1 else min(patience, REPLICA_PATIENCE)
        async with AsyncExitStack() as stack:
            yield [
                await stack.enter_async_context(VllmEngine(url, patience=patience, api_key=key))
                for url in addresses
            ]
        return
    try:
        from rollout.engines.transformers import TransformersEngine
    except ImportError as error:
        raise InvalidInput(
            "give the URL of a vLLM server with --engine, or install the `transformers` extra "
            f"to run the model in this process ({error})"
        ) from error
    async with TransformersEngine(model, decode) as engine:
        yield [engine]
