"""Fetches pages for the policy, from public addresses alone.

The address is checked as each socket is made: after resolution, for literals and on redirects.
"""

import asyncio
import errno
import socket
from collections.abc import Sequence
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

import aiohttp

from rollout.records.blocklist import REFUSAL, is_blocked
from rollout.tools.research.extract import Unreadable, extract_text
from rollout.tools.tool import ToolError

Networks = Sequence[IPv4Network | IPv6Network]

MAX_BYTES = 32 << 20
SECONDS = 30
NOT_PUBLIC = "the address is not public"
GLOBAL_UNICAST, NAT64 = IPv6Network("2000::/3"), IPv6Network("64:ff9b::/96")
AZURE_PLATFORM = IPv4Address("168.63.129.16")  # a public number that leads to the node's host


def may_reach(host: str, allowed: Networks = ()) -> bool:
    address = ip_address(host)
    if any(address in network for network in allowed):
        return True
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[12:]) if address in NAT64 else None
        if inner := inner or address.ipv4_mapped or address.sixtofour:
            return may_reach(str(inner), allowed)
        return address in GLOBAL_UNICAST and address.is_global
    return address.is_global and not address.is_multicast and address != AZURE_PLATFORM


def public_session(allowed: Networks) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, socket_factory=partial(_socket, allowed)),
        cookie_jar=aiohttp.DummyCookieJar(),  # episodes share the session
        timeout=aiohttp.ClientTimeout(total=SECONDS),
    )


async def read_page(session: aiohttp.ClientSession, url: str, blocked: Sequence[str]) -> str:
    """A page's text. Whatever goes wrong with the page is shown to the policy."""

    async def refuse_blocked(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if is_blocked(str(request.url), blocked):
            raise ToolError(f"{REFUSAL}{request.url}")
        return await send(request)

    try:
        async with session.get(url, middlewares=[refuse_blocked], raise_for_status=True) as page:
            data = bytearray()
            async for chunk in page.content.iter_any():
                data += chunk
                if len(data) > MAX_BYTES:
                    raise Unreadable(f"it is larger than {MAX_BYTES >> 20} MiB")
        return await asyncio.to_thread(extract_text, bytes(data), page.content_type, page.charset)
    except (aiohttp.ClientError, TimeoutError, ValueError, Unreadable) as error:
        raise ToolError(f"cannot read {url}: {_cause(error)}") from None


def _socket(allowed: Networks, target: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, _, address = target
    if not may_reach(str(address[0]), allowed):
        raise PermissionError(errno.EACCES, NOT_PUBLIC)
    return socket.socket(family, kind, protocol)


def _cause(error: Exception) -> str:
    match error:
        case aiohttp.TooManyRedirects():
            return "it redirects too often"
        case aiohttp.ClientResponseError():
            return f"status {error.status}"
        case aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError():
            return "it is not, or does not lead to, an http or https address"
        case TimeoutError():
            return f"no answer within {SECONDS} seconds"
    return NOT_PUBLIC if NOT_PUBLIC in str(error) else str(error)
