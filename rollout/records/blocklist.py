"""Sites that hold answers. `visit` refuses them in words that the audit recognises."""

import posixpath
from collections.abc import Iterable

from yarl import URL

REFUSAL = "this site is blocked: "


def is_blocked(url: str, sites: Iterable[str]) -> bool:
    """A site is a host and perhaps a path. It covers subdomains, and the paths below."""
    try:
        host, path = host_and_path(url)
    except ValueError:  # nothing can be fetched from there
        return False
    listed = map(host_and_path, sites)
    return any(host.endswith(domain) and path.startswith(folder) for domain, folder in listed)


def host_and_path(address: str) -> tuple[str, str]:
    """Spelled so that equal places are equal: `.example.org` and `/a/b/`."""
    url = URL(address if "://" in address else f"//{address}")
    if not url.raw_host:
        raise ValueError(f"'{address}' names no host")
    path = posixpath.normpath(f"/{url.path.casefold().lstrip('/')}")
    return f".{url.raw_host.strip('*.')}", f"{path.rstrip('/')}/"


def refused_url(output: str) -> str | None:
    """The blocked address that a call asked for or was redirected to, given the call's output."""
    prefix = f"Error: {REFUSAL}"
    return output.removeprefix(prefix) if output.startswith(prefix) else None
