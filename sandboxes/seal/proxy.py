"""The allowlist proxy: a sandbox's only way out, served on its loopback through the relay."""

import asyncio
import re
import socket
import time
from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from sandboxes.relay import copy
from sandboxes.sandbox import Sandbox
from sandboxes.seal.evidence import Request
from sandboxes.seal.hosts import admits, matching

PORT = 61080  # above the ephemeral range. It is closed unless hosts are allowed.
VARIABLES = {
    name: value
    for scheme, value in {
        "http": f"http://127.0.0.1:{PORT}",
        "https": f"http://127.0.0.1:{PORT}",
        "all": f"http://127.0.0.1:{PORT}",
        "no": "localhost,127.0.0.1,0.0.0.0,::1,sandbox",
    }.items()
    for name in (f"{scheme}_proxy", f"{scheme}_proxy".upper())
}
MAX_REQUESTS = 50_000
MAX_TARGET = 500  # characters that are logged
PATIENCE_SECONDS = 30
REQUEST_LINE = re.compile(r"([A-Z]{1,16}) ([!-~]+) (HTTP/1\.[01])")
HEADER = re.compile(r"([!-9;-~]+):[^\r\n\0]*")
NOT_FORWARDED = {"host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"}


class _Refused(Exception):
    """Its arguments are an HTTP status and the reason."""


@asynccontextmanager
async def allow(sandbox: Sandbox, hosts: Sequence[str]) -> AsyncIterator[list[Request]]:
    """Let the sandbox reach these hosts for a while. Gives the log, which grows meanwhile."""
    proxy = Proxy(hosts)
    if hosts:
        async with sandbox.listen(PORT, proxy.serve):
            yield proxy.requests
    else:
        yield proxy.requests


class Proxy:
    def __init__(self, hosts: Sequence[str]) -> None:
        self._hosts = hosts
        self.requests: list[Request] = []

    async def serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        """Serve one request: a tunnel, or plain HTTP."""
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            try:
                await self._forward(reader, writer)
            except _Refused as refusal:
                status, reason = refusal.args
                head = f"HTTP/1.1 {status.value} {status.phrase}\r\nConnection: close\r\n"
                writer.write(f"{head}Content-Length: {len(reason) + 1}\r\n\r\n{reason}\n".encode())

    async def _forward(self, reader: StreamReader, writer: StreamWriter) -> None:
        head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), PATIENCE_SECONDS)
        method, target, host, port, forwarded = _parse(head)
        if len(self.requests) >= MAX_REQUESTS:  # what cannot be logged does not leave
            raise _Refused(HTTPStatus.TOO_MANY_REQUESTS, "this sandbox has made too many requests")
        addresses: list[str] = []
        try:
            addresses = await self._resolve(host, port)
        finally:
            self.requests.append(Request(time.time(), method, target[:MAX_TARGET], bool(addresses)))
        if not addresses:
            raise _Refused(HTTPStatus.FORBIDDEN, f"this sandbox may not reach {host}:{port}")
        replies, upstream = await _connect(addresses, port)
        with closing(upstream):
            if forwarded:
                upstream.write(forwarded)
            else:
                writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            sending = asyncio.create_task(copy(reader, upstream))
            try:
                await copy(replies, writer)
            finally:
                sending.cancel()

    async def _resolve(self, host: str, port: int) -> list[str]:
        """The addresses that may be reached. A name that is not allowed is not even looked up."""
        if not (patterns := matching(self._hosts, host, port)):
            return []
        try:
            loop = asyncio.get_running_loop()
            found = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise _Refused(HTTPStatus.BAD_GATEWAY, f"cannot resolve {host}") from None
        addresses = [str(address[0]) for *_, address in found]
        return [each for each in addresses if any(admits(pattern, each) for pattern in patterns)]


def _parse(head: bytes) -> tuple[str, str, str, int, bytes]:
    """A request's method, target, host and port, and the head to send on unless it is a tunnel."""
    first, *lines = head.decode("latin-1").split("\r\n")[:-2]
    request, headers = REQUEST_LINE.fullmatch(first), [HEADER.fullmatch(line) for line in lines]
    malformed = _Refused(HTTPStatus.BAD_REQUEST, "expected CONNECT or an http:// URL")
    if not request or not all(headers):
        raise malformed
    method, target, version = request.groups()
    try:
        url = urlsplit(f"http://{target}" if method == "CONNECT" else target)
        host, port = url.hostname, url.port or 80
    except ValueError:
        raise malformed from None
    if url.scheme != "http" or not host:
        raise malformed
    if method == "CONNECT":
        return method, target, host, port, b""
    forwarded = [
        f"{method} {url.path or '/'}{'?' * bool(url.query)}{url.query} {version}",
        f"Host: {url.netloc.rpartition('@')[2]}",
        "Connection: close",  # so that the next request comes here on a new connection
        *(each[0] for each in headers if each and each[1].lower() not in NOT_FORWARDED),
    ]
    return method, target, host, port, "\r\n".join([*forwarded, "", ""]).encode("latin-1")


async def _connect(addresses: Sequence[str], port: int) -> tuple[StreamReader, StreamWriter]:
    for address in addresses:
        with suppress(OSError):
            return await asyncio.wait_for(asyncio.open_connection(address, port), PATIENCE_SECONDS)
    raise _Refused(HTTPStatus.BAD_GATEWAY, "the host does not answer")
