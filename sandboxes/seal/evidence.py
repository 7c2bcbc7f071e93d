"""What was done to a sandbox, and shown about it, before the policy's first command."""

from msgspec import Struct

MAX_COMMIT_IDS = 1000


class Repository(Struct, frozen=True):
    """A git store that was built anew from the commits that it may keep."""

    path: str
    head: str  # empty if it has no commit
    kept_commits: int
    stripped_commits: int
    stripped_objects: int
    stripped_refs: int
    stripped_ids: tuple[str, ...] = ()  # of the MAX_COMMIT_IDS commits nearest in time to `head`


class Scan(Struct, frozen=True):
    """A search of the sandbox's files that found no protected content."""

    files: int
    passages: int
    secrets: int
    unread: tuple[str, ...] = ()  # files that are too large, and archives that do not open
    familiar: tuple[str, ...] = ()  # protected lines that the sandbox rightly holds, normalised


class Request(Struct, frozen=True):
    """A request to the allowlist proxy."""

    time: float  # Unix
    method: str
    target: str  # a URL, or for CONNECT a host and port
    allowed: bool


class Evidence(Struct, frozen=True):
    image: str = ""  # its id; empty on bubblewrap
    proved: tuple[str, ...] = ()
    waived: tuple[str, ...] = ()
    repositories: tuple[Repository, ...] = ()
    removed: tuple[str, ...] = ()  # other checkouts and stores of a history that was stripped
    scan: Scan | None = None  # None if there was nothing to look for
    requests: tuple[Request, ...] = ()
