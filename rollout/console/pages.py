"""What every page shares: its headers, its errors, and how it reads its address."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from aiohttp import web
from aiohttp.helpers import content_disposition_header
from aiohttp.typedefs import Handler
from yarl import URL

from rollout.console.ledger import Ledger
from rollout.console.templating import templates
from rollout.records.errors import Denied, InvalidInput, NotFound, RolloutError
from rollout.store import runs, tallies
from rollout.store.database import Connection, Database

PAGE = 50  # rows
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
STATUSES = {NotFound: 404, InvalidInput: 400, Denied: 403}

routes = web.RouteTableDef()


@dataclass(frozen=True, slots=True)
class Console:
    database: Database
    name_of: Callable[[str], Awaitable[str | None]]  # the token in an Authorization header
    files: Callable[[str, str], Awaitable[bytes]]  # an episode's diff, changes or artifacts
    ledger: Ledger = field(default_factory=Ledger)


CONSOLE = web.AppKey("console", Console)


class Address:
    """The parts of a page's URL, checked."""

    def __init__(self, request: web.Request) -> None:
        self._values = {**request.query, **request.match_info}
        self.console, self.url = request.app[CONSOLE], request.rel_url

    def text(self, name: str) -> str:
        if "\0" in (value := self._values.get(name, "")):
            raise InvalidInput(f"'{name}' cannot hold a NUL character")
        return value

    def number(self, name: str, limit: int = 10**15) -> int:
        value = self.text(name) or "0"
        if not (value.isdecimal() and len(value) < 19 and int(value) < limit):
            raise InvalidInput(f"'{name}' must be a whole number below {limit:,}")
        return int(value)

    def choice(self, name: str, choices: Collection[str]) -> str:
        """One of the choices, and the first by default."""
        value = self.text(name) or next(iter(choices))
        if value not in choices:
            raise InvalidInput(f"'{name}' must be one of {', '.join(filter(None, choices))}")
        return value

    @property
    def page(self) -> int:
        return self.number("page", 10**6)

    def link(self, **changes: object) -> URL:
        """This page with other filters, from its first row unless they say otherwise."""
        query = {**self.url.query, "page": "", "before": "", **changes}
        return self.url.with_query({name: str(value) for name, value in query.items() if value})

    async def run(self, connection: Connection) -> runs.Run:
        return await runs.find(connection, self.text("run"))


View = Callable[[Connection, Address], Awaitable[dict[str, Any]]]


def guarded(handler: Handler) -> Handler:
    """Adds the headers, refuses a change that another site asked for, and shows errors."""

    @wraps(handler)
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            if request.method not in ("GET", "HEAD") and not _same_origin(request):
                raise Denied("this request did not come from the console's own pages")
            response = await handler(request)
        except RolloutError as error:
            response = render("error.html", {"error": error}, STATUSES.get(type(error), 409))
        response.headers.update(HEADERS)
        return response

    return handle


def page(path: str, template: str) -> Callable[[View], View]:
    """Serve a template, with the values that the decorated function reads."""

    def register(view: View) -> View:
        @routes.get(path)
        @guarded
        async def handle(request: web.Request) -> web.StreamResponse:
            address = Address(request)
            await address.console.database.transact(tallies.catch_up)
            values = await address.console.database.transact(view, address)
            return render(template, values | {"address": address})

        return view

    return register


def redirect(url: str) -> web.Response:
    return web.Response(status=303, headers={"Location": url})


def download(name: str, content: bytes) -> web.Response:
    """A file that a browser saves and never shows."""
    disposition = content_disposition_header("attachment", filename=name)
    return web.Response(body=content, headers={"Content-Disposition": disposition})


def render(template: str, values: dict[str, Any], status: int = 200) -> web.Response:
    body = templates.get_template(template).render(values, PAGE=PAGE).encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


def _same_origin(request: web.Request) -> bool:
    # Another port of this host is "same-site", so nothing short of the same origin will do.
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    return request.headers.get("Origin", "").partition("://")[2] == request.host
