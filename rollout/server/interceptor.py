"""What surrounds every gRPC handler: the caller's role is checked, and errors become statuses."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from typing import Any

import grpc

from rollout.client.status import code_of
from rollout.records.access import Role
from rollout.records.errors import RolloutError
from rollout.server.access import Gate, Unauthenticated

MAX_DETAILS = 2000  # details travel in a header, and clients refuse large ones
PUBLIC = ("/grpc.health.", "/grpc.reflection.")

Admit = Callable[[], Awaitable[None]]


class Guard(grpc.aio.ServerInterceptor):
    """A service that is not named in `for_trainers` is for admins. No gate admits everyone."""

    def __init__(self, gate: Gate | None, for_trainers: Collection[str]) -> None:
        self._gate, self._for_trainers = gate, for_trainers

    async def intercept_service(self, continuation: Any, details: Any) -> Any:
        handler = await continuation(details)
        if not handler or details.method.startswith(PUBLIC):
            return handler
        role: Role = "trainer" if details.method.split("/")[1] in self._for_trainers else "admin"
        authorization = dict(details.invocation_metadata).get("authorization", "")

        async def admit() -> None:
            if self._gate:
                await self._gate.admit(authorization, role)

        shapes = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
        shape = next(each for each in shapes if getattr(handler, each))
        wrap = _streaming if handler.response_streaming else _unary
        return handler._replace(**{shape: wrap(getattr(handler, shape), admit)})


def _unary(handle: Callable[..., Any], admit: Admit) -> Callable[..., Any]:
    async def guarded(request: Any, context: Any) -> Any:
        try:
            await admit()
            return await handle(request, context)
        except RolloutError as error:
            await _abort(context, error)

    return guarded


def _streaming(handle: Callable[..., Any], admit: Admit) -> Callable[..., Any]:
    async def guarded(request: Any, context: Any) -> AsyncIterator[Any]:
        try:
            await admit()
            async for response in handle(request, context):
                await admit()  # the token may have been revoked since the stream began
                yield response
        except RolloutError as error:
            await _abort(context, error)

    return guarded


async def _abort(context: Any, error: RolloutError) -> None:
    unknown = isinstance(error, Unauthenticated)
    code = grpc.StatusCode.UNAUTHENTICATED if unknown else code_of(error)
    await context.abort(code, str(error)[:MAX_DETAILS])
