"""The one place where a handler's error becomes a gRPC status."""

from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc

from rollout.client.status import code_of
from rollout.records.errors import RolloutError

MAX_DETAILS = 2000  # details travel in a header, and clients refuse large ones


class ErrorStatuses(grpc.aio.ServerInterceptor):
    async def intercept_service(self, continuation: Any, details: Any) -> Any:
        handler = await continuation(details)
        if not handler or not details.method.startswith("/rollout."):
            return handler
        shapes = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
        shape = next(each for each in shapes if getattr(handler, each))
        wrap = _streaming if handler.response_streaming else _unary
        return handler._replace(**{shape: wrap(getattr(handler, shape))})


def _unary(handle: Callable[..., Any]) -> Callable[..., Any]:
    async def guarded(request: Any, context: Any) -> Any:
        try:
            return await handle(request, context)
        except RolloutError as error:
            await context.abort(code_of(error), str(error)[:MAX_DETAILS])

    return guarded


def _streaming(handle: Callable[..., Any]) -> Callable[..., Any]:
    async def guarded(request: Any, context: Any) -> AsyncIterator[Any]:
        try:
            async for response in handle(request, context):
                yield response
        except RolloutError as error:
            await context.abort(code_of(error), str(error)[:MAX_DETAILS])

    return guarded
