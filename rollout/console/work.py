"""What an agent left: its answer, its changes and its artifacts, and what the grader said."""

from contextlib import suppress
from posixpath import basename
from typing import Any

from aiohttp import web

from rollout.console.pages import Address, download, guarded, page, redirect, routes
from rollout.records.errors import NotFound
from rollout.store import deltas, dossiers
from rollout.store.database import Connection

DIFF_LINES = 2000  # on one page
STYLES = {"diff ": "toned", "@@": "hunk", "+++": "", "---": "", "+": "added", "-": "removed"}


@page("/episodes/{episode}/work", "work.html")
async def work(connection: Connection, address: Address) -> dict[str, Any]:
    dossier, left = await dossiers.read(connection, address.number("episode")), None
    with suppress(NotFound):  # it had no sandbox
        left = await deltas.of_episode(connection, dossier.episode.id)
    diff = (left and left.diff) or b""
    lines = diff.decode(errors="replace").split("\n")[address.page * DIFF_LINES : -1]
    return {
        "dossier": dossier,
        "changed": left.changes.paths + left.changes.deleted if left else [],
        "has_diff": bool(left and left.diff is not None),
        "diff": [(_style(line), line[:2000]) for line in lines[:DIFF_LINES]],
        "more": len(lines) > DIFF_LINES,
        "artifacts": list(left.artifacts.files.items()) if left else [],
    }


@routes.post("/episodes/{episode}/diff")
@guarded
async def make_diff(request: web.Request) -> web.StreamResponse:
    """A form rather than a link, because it starts a sandbox."""
    address = Address(request)
    episode = address.number("episode")
    await address.console.files(str(episode), "diff")
    return redirect(f"/episodes/{episode}/work")


@routes.get("/episodes/{episode}/{what:changes|artifacts}.tar")
@guarded
async def archive(request: web.Request) -> web.StreamResponse:
    address = Address(request)
    episode, what = address.number("episode"), address.text("what")
    return download(f"{episode}-{what}.tar", await address.console.files(str(episode), what))


@routes.get("/episodes/{episode}/artifacts/{number}")
@guarded
async def artifact(request: web.Request) -> web.StreamResponse:
    address = Address(request)
    left = await address.console.database.transact(deltas.of_episode, address.number("episode"))
    files = list(left.artifacts.files.items())
    path, content = files[address.number("number", len(files))]
    return download(basename(path).encode(errors="replace").decode(), content)


def _style(line: str) -> str:
    return next((style for start, style in STYLES.items() if line.startswith(start)), "")
