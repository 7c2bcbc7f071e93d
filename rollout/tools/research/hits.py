"""What every search provider returns."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

PAGE_SIZE = 10


class Hit(NamedTuple):
    title: str
    url: str
    snippet: str


Provider = Callable[[str, int], Awaitable[list[Hit]]]
"""Takes a query and a page, which counts from 1."""
