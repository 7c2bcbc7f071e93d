"""The gateway's HTTP routes. A session's key opens that session's routes and nothing else."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial

import msgspec
import orjson
from aiohttp import web

from rollout.gateway.ask import Answer, Ask, Refusal
from rollout.gateway.dialects import Dialect, Json, chat, messages, responses
from rollout.gateway.session import Session
from rollout.records.errors import InvalidInput, LeaseLost, RolloutError
from rollout.store.access import digest_of

PREFIX = "/sessions"
MAX_BODY = 32 << 20
BYTES_PER_TOKEN = 32  # far above any real text; a larger body is refused without tokenising it
PING_SECONDS = 15
EVENT_STREAM = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}

Admit = Callable[[str, bytes], AbstractAsyncContextManager[tuple[Session, int | None]]]
"""Finds a session by its id and its key's digest, with a number for its next turn if it needs one.

Raises `closed()` if there is none.
"""
Serve = Callable[[Dialect, Session, int | None, web.Request], Awaitable[web.StreamResponse]]


def new_key() -> str:
    return f"sk-{secrets.token_urlsafe(24)}"


def closed() -> Refusal:
    return Refusal("no open session has this URL and key", 401, "invalid_api_key")


def routes(admit: Admit) -> list[web.RouteDef]:
    async def handle(dialect: Dialect, serve: Serve, request: web.Request) -> web.StreamResponse:
        headers = request.headers
        key = headers.get("X-Api-Key") or headers.get("Authorization", "").partition(" ")[2]
        try:
            async with admit(request.match_info["session"], digest_of(key)) as (session, number):
                return await serve(dialect, session, number, request)
        except (Refusal, RolloutError) as error:
            refusal = _as_refusal(error)
            return _json(dialect.error(refusal), refusal.status)

    table: list[tuple[str, str, Dialect, Serve]] = [
        ("POST", "chat/completions", chat, _complete),
        ("POST", "responses", responses, _complete),
        ("POST", "responses/input_tokens", responses, _count),
        ("POST", "messages", messages, _complete),
        ("POST", "messages/count_tokens", messages, _count),
        ("GET", "models", chat, _models),
    ]
    return [
        web.route(method, f"{PREFIX}/{{session}}/v1/{path}", partial(handle, dialect, serve))
        for method, path, dialect, serve in table
    ]


async def _complete(
    dialect: Dialect, session: Session, number: int | None, request: web.Request
) -> web.StreamResponse:
    ask = await _read(dialect, session, request)
    if not ask.stream:
        return _json(dialect.write(ask, await session.answer(ask, number)))
    # Nothing is shown before it is committed, so a stream carries the whole reply at its end.
    answering = asyncio.create_task(session.answer(ask, number))
    if (await asyncio.wait([answering], timeout=PING_SECONDS))[0]:
        events = dialect.stream(ask, answering.result())
        return web.Response(body=_events(events), headers=EVENT_STREAM)
    return await _stream_slowly(dialect, ask, answering, request)


async def _stream_slowly(
    dialect: Dialect, ask: Ask, answering: asyncio.Task[Answer], request: web.Request
) -> web.StreamResponse:
    """Keep the client and the proxies on its way from giving up on a long reply."""
    response = web.StreamResponse(headers=EVENT_STREAM)
    with suppress(ConnectionError):
        await response.prepare(request)
        while not answering.done():
            await response.write(b": sampling\n\n")
            await asyncio.wait([answering], timeout=PING_SECONDS)
    try:
        events = _events(dialect.stream(ask, await answering))
    except (Refusal, RolloutError) as error:
        events = _events([dialect.stream_error(_as_refusal(error))])
    with suppress(ConnectionError):
        await response.write(events)
    return response


async def _count(
    dialect: Dialect, session: Session, _: int | None, request: web.Request
) -> web.StreamResponse:
    return _json({"input_tokens": session.count_tokens(await _read(dialect, session, request))})


async def _models(
    _: Dialect, session: Session, __: int | None, ___: web.Request
) -> web.StreamResponse:
    model = {"id": "policy", "object": "model", "created": 0, "owned_by": "rollout"}
    listed = model | {"max_model_len": session.collector.max_context}
    return _json({"object": "list", "data": [listed]})


async def _read(dialect: Dialect, session: Session, request: web.Request) -> Ask:
    body, headers, limit = bytearray(), request.headers, session.collector.max_context
    async for chunk in request.content.iter_any():  # `read` has the whole application's limit
        body += chunk
        if len(body) > MAX_BODY:
            raise Refusal(f"a request is at most {MAX_BODY >> 20} MiB", 413, "request_too_large")
    try:
        ask = dialect.read(bytes(body))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal(f"the request is not valid: {error}") from None
    if len(body) > (1 << 20) + BYTES_PER_TOKEN * limit:
        raise session.overflow(len(body) // 4, limit)
    ask.retry = headers.get("X-Stainless-Retry-Count", "0") != "0"
    if key := headers.get("Idempotency-Key"):
        ask.idempotency_key = digest_of(key)[:12].hex()
    return ask


def _as_refusal(error: Refusal | RolloutError) -> Refusal:
    match error:
        case Refusal():
            return error
        case InvalidInput():
            return Refusal(str(error))
        case LeaseLost():
            return closed()
    # The cause can name the engine's address, which is not for a sandbox to learn.
    return Refusal("the policy is unavailable; try again", 503, "server_error")


def _json(body: Json, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")


def _events(events: Iterable[Json | str]) -> bytes:
    def encode(event: Json | str) -> bytes:
        if isinstance(event, str):
            return f"data: {event}\n\n".encode()
        name = f"event: {event['type']}\n" if "type" in event else ""
        return b"%bdata: %b\n\n" % (name.encode(), orjson.dumps(event))

    return b"".join(map(encode, events))
