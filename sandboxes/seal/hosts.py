"""Which hosts and addresses an allowlist admits."""

import re
from collections.abc import Iterable
from ipaddress import IPv6Address, ip_address

PATTERN = re.compile(r"(\*|(?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*)(?::([1-9][0-9]{0,4}))?")
WEB_PORTS = (80, 443)


def check_pattern(pattern: str) -> str:
    match = PATTERN.fullmatch(pattern.lower())
    if not match or int(match[2] or 0) > 65535:
        raise ValueError(f"{pattern!r} is not `host`, `host:port`, `*.domain` or `*`")
    return match[0]


def matching(patterns: Iterable[str], host: str, port: int) -> list[str]:
    """The patterns that name a destination. One without a port means ports 80 and 443."""
    found = []
    for pattern in patterns:
        name, _, given = pattern.partition(":")
        named = host.endswith(name[1:]) if name.startswith("*") else host == name
        if named and (port == int(given) if given else port in WEB_PORTS):
            found.append(pattern)
    return found


def admits(pattern: str, address: str) -> bool:
    """Whether a host that matches the pattern may be reached at the address that it resolves to.

    A wildcard lets the policy choose the name, and so the address, which must then be public.
    Loopback must be asked for as such. Link-local addresses serve cloud credentials.
    """
    ip, name = ip_address(address), pattern.partition(":")[0]
    if isinstance(ip, IPv6Address):
        ip = ip.ipv4_mapped or ip
    if ip.is_link_local or ip.is_unspecified or ip.is_multicast:
        return False
    if ip.is_loopback:
        return name in ("localhost", address)
    return ip.is_global or not name.startswith("*")
