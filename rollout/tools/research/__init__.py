"""`search`, `scholar` and `visit`. They run in the service, so the sandbox stays closed."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from ipaddress import ip_network
from typing import Annotated

import aiohttp
from pydantic import Field

from rollout.records.blocklist import is_blocked
from rollout.records.errors import InvalidInput
from rollout.records.settings.tools import ToolSettings
from rollout.tools.research.documents import SCHEME, Documents
from rollout.tools.research.hits import Provider
from rollout.tools.research.passages import LENGTH, Index, passages_of
from rollout.tools.research.providers import OpenAlex, Searxng
from rollout.tools.research.web import public_session, read_page
from rollout.tools.tool import Call, Tool, ToolError, tool

FOOTER_BYTES = 32

Query = Annotated[str, Field(min_length=1, max_length=1000)]
Page = Annotated[int, Field(ge=1, le=50)]


@dataclass(frozen=True, slots=True)
class Research:
    web: Provider | None
    papers: Provider | None
    documents: Documents | None
    session: aiohttp.ClientSession

    async def search(self, call: Call, query: Query, page: Page = 1) -> str:
        """Search for pages. Returns the title, address and an excerpt of each."""
        return await _listing(call, self.web, query, page)

    async def scholar(self, call: Call, query: Query, page: Page = 1) -> str:
        """Search for scholarly papers. Returns the title, address and an excerpt of each."""
        return await _listing(call, self.papers, query, page)

    async def visit(
        self,
        call: Call,
        url: str,
        goal: Annotated[str, Field(description="What to show first from a long page.")] = "",
        page: Annotated[int, Field(ge=1)] = 1,
    ) -> str:
        """Read the text of a web page, a PDF or a search result."""
        if not url.startswith(SCHEME):
            text = await read_page(self.session, url, call.options.blocked_sites)
        elif self.documents and url in self.documents.texts:
            text = self.documents.texts[url]
        else:
            raise ToolError(f"there is no document {url}")
        pages = await asyncio.to_thread(
            paginate, text, goal, call.options.max_output - FOOTER_BYTES
        )
        if page > len(pages):
            raise ToolError(f"the last page is {len(pages)}")
        footer = f"\n[page {page} of {len(pages)}]" if len(pages) > 1 else ""
        return pages[page - 1] + footer or "The page has no text."


async def _listing(call: Call, provider: Provider | None, query: str, page: int) -> str:
    if not provider:
        raise InvalidInput("this worker has no search provider, though the server has")
    hits = await provider(query, page)
    shown = (hit for hit in hits if not is_blocked(hit.url, call.options.blocked_sites))
    entries = (f"{title}\n{url}\n{' '.join(text.split())[:LENGTH]}" for title, url, text in shown)
    return "\n\n".join(entries) or "No results."


def paginate(text: str, goal: str, size: int) -> list[str]:
    """Pages of at most `size` bytes. If there are several, those on the goal come first."""
    if len(text.encode(errors="replace")) <= size:
        return [text]
    passages = passages_of(text, min(LENGTH, size // 4))  # a character is up to 4 bytes
    if goal:
        order = dict.fromkeys([*Index(passages).matches(goal), *range(len(passages))])
        passages = [passages[position] for position in order]
    pages, used = [""], 0
    for passage in passages:
        length = len(passage.encode(errors="replace"))
        if (used := used + length) > size:
            pages.append("")
            used = length
        pages[-1] += passage
    return pages


@asynccontextmanager
async def open_research(settings: ToolSettings) -> AsyncIterator[list[Tool]]:
    try:
        allowed = [ip_network(each, strict=False) for each in settings.visit_networks]
    except ValueError as error:
        raise InvalidInput(f"'visit_networks': {error}") from None
    folder = settings.documents
    documents = await asyncio.to_thread(Documents, folder.expanduser()) if folder else None
    embedded = documents.search if documents else None
    async with aiohttp.ClientSession() as trusted, public_session(allowed) as public:
        research = Research(
            web=Searxng(trusted, settings).search if settings.searxng_url else embedded,
            papers=OpenAlex(trusted, settings).search if settings.openalex_key else embedded,
            documents=documents,
            session=public,
        )
        yield [
            _outside(research.search, "" if research.web else "--documents or --searxng-url"),
            _outside(research.scholar, "" if research.papers else "--documents or --openalex-key"),
            _outside(research.visit, ""),
        ]


def _outside(function: Callable[..., Awaitable[str]], lacks: str) -> Tool:
    return replace(tool(function, concurrent=True), outside=True, lacks=lacks)
