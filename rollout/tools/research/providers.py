"""SearXNG and OpenAlex. A query that one refuses is shown; one that is away is a fault."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

import aiohttp
from aiolimiter import AsyncLimiter

from rollout.records.errors import Fault, RolloutError
from rollout.records.settings.tools import ToolSettings
from rollout.tools.research.hits import PAGE_SIZE, Hit
from rollout.tools.tool import ToolError

TIMEOUT = aiohttp.ClientTimeout(total=30)
WORK_FIELDS = (
    "id,doi,display_name,publication_year,cited_by_count,open_access,abstract_inverted_index"
)


class Api:
    """A JSON API, asked no faster than the settings allow, and again while it is busy or away."""

    name: str
    busy = frozenset({429})  # statuses to wait out, beside those from 500
    refused: str  # what to do about any other status

    def __init__(self, session: aiohttp.ClientSession, settings: ToolSettings) -> None:
        self._session, self._settings = session, settings
        self._limiter = AsyncLimiter(1, 1 / settings.provider_rate)

    async def _get(self, url: str, query: Mapping[str, str | int]) -> Any:
        deadline, pause = time.monotonic() + self._settings.provider_patience, 0.125
        while True:
            await self._limiter.acquire()
            pause = min(pause * 2, 16)
            try:
                async with self._session.get(
                    url, params=query, allow_redirects=False, timeout=TIMEOUT
                ) as response:
                    if response.status == 200:
                        return await response.json(content_type=None)
                    self._raise_unless_passing(response.status)
                    cause, wait = (
                        f"status {response.status}",
                        response.headers.get("Retry-After", ""),
                    )
                    pause = max(pause, int(wait) if wait.isdecimal() else 0)
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                cause = type(error).__name__  # its text may hold the URL, and so the key
            if time.monotonic() + pause > deadline:
                raise Fault(f"{self.name} does not answer: {cause}")
            await asyncio.sleep(pause)

    def _raise_unless_passing(self, status: int) -> None:
        if status in (400, 414):
            raise ToolError("the search provider refused this query; write it more plainly")
        if status < 500 and status not in self.busy:
            raise RolloutError(f"{self.name} answered with status {status}; {self.refused}")


class Searxng(Api):
    name = "SearXNG"
    refused = "check `searxng_url`, and that the instance lists json under search.formats"

    async def search(self, query: str, page: int) -> list[Hit]:
        # `!` would choose an engine or, doubled, redirect to another site.
        words = " ".join(word.lstrip("!") for word in query.split())
        found = await self._ask(words, page)
        # It answers 200 with no results when its engines are down. Some usually are, so tell an
        # outage from a query that matches nothing by one that matches much.
        doubtful = not found["results"] and found.get("unresponsive_engines")
        if doubtful and not (await self._ask("wikipedia", 1))["results"]:
            raise Fault(f"SearXNG's engines are down: {found['unresponsive_engines']}")
        return [
            Hit(each.get("title") or "", each["url"], each.get("content") or "")
            for each in found["results"]
            if each.get("url")
        ]

    async def _ask(self, words: str, page: int) -> Any:
        url = f"{self._settings.searxng_url}".rstrip("/").removesuffix("/search")
        return await self._get(f"{url}/search", {"q": words, "pageno": page, "format": "json"})


class OpenAlex(Api):
    name = "OpenAlex"
    busy = frozenset({403, 429})  # too fast, and past the day's allowance
    refused = "check `openalex_key` and `openalex_url`"

    async def search(self, query: str, page: int) -> list[Hit]:
        key, url = self._settings.openalex_key, self._settings.openalex_url.rstrip("/")
        assert key
        found = await self._get(
            f"{url}/works",
            {
                "search": query,
                "page": page,
                "per_page": PAGE_SIZE,
                "select": WORK_FIELDS,
                "api_key": key.get_secret_value(),
            },
        )
        return [_work(each) for each in found["results"]]


def _work(work: Mapping[str, Any]) -> Hit:
    places = (work.get("abstract_inverted_index") or {}).items()
    words = sorted((position, word) for word, positions in places for position in positions)
    return Hit(
        f"{work['display_name']} ({work['publication_year']}; cited by {work['cited_by_count']})",
        (work.get("open_access") or {}).get("oa_url") or work.get("doi") or work["id"],
        " ".join(word for _, word in words),
    )
