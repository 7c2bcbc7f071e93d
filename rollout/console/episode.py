"""The pages of one episode, and of a group's episodes side by side."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from yarl import URL

from rollout.console.pages import PAGE, Address, guarded, page, redirect, routes
from rollout.console.timeline import lanes_of
from rollout.records.errors import NotFound
from rollout.records.log import MAIN, Log, ToolResult, Turn
from rollout.records.message import Message
from rollout.store import audits, dossiers
from rollout.store.database import Connection
from rollout.store.journal import read_log
from rollout.store.schema.episodes import episodes

SIDE_BY_SIDE = 3


@dataclass(frozen=True, slots=True)
class Step:
    turn: Turn
    messages: list[Message]  # that it was given, less the tool results that are shown already
    results: dict[int, ToolResult]  # by the index of the call


@page("/episodes/{episode}", "conversation.html")
async def conversation(connection: Connection, address: Address) -> dict[str, Any]:
    dossier = await dossiers.read(connection, address.number("episode"))
    agent, first = address.text("agent") or MAIN, address.page * PAGE
    log = await dossiers.read_turns(connection, dossier.episode, agent, first - 1, first + PAGE)
    steps = [step for step in steps_of(log) if step.turn.number >= first]
    return {"dossier": dossier, "agent": agent, "steps": steps}


@routes.get("/episodes/{episode}/turn")
@guarded
async def find_turn(request: web.Request) -> web.StreamResponse:
    address = Address(request)
    turn, url = address.number("turn"), URL(f"/episodes/{address.number('episode')}")
    url = url.with_query(agent=address.text("agent"), page=turn // PAGE)
    return redirect(f"{url}#turn-{turn}")


@page("/episodes/{episode}/timeline", "timeline.html")
async def timeline(connection: Connection, address: Address) -> dict[str, Any]:
    dossier = await dossiers.read(connection, address.number("episode"))
    attempt = dossier.episode.attempt_id or 0
    log = await read_log(connection, attempt)
    return {"dossier": dossier, "lanes": lanes_of(log, dossier.samples), "elapsed": log.elapsed}


@page("/episodes/{episode}/seal", "seal.html")
async def seal(connection: Connection, address: Address) -> dict[str, Any]:
    return {"dossier": await dossiers.read(connection, address.number("episode"))}


@page("/groups/{group}", "group.html")
async def group(connection: Connection, address: Address) -> dict[str, Any]:
    group_id, first = address.number("group"), address.page * SIDE_BY_SIDE
    which = episodes.c.group_id == group_id
    members = await audits.read(connection, which, skip=first, limit=SIDE_BY_SIDE + 1)
    if not members:
        raise NotFound(f"no episode of group {group_id} has ended")
    columns = [
        (each, steps_of(await dossiers.read_turns(connection, each, MAIN, 0, PAGE - 1)))
        for each in members[:SIDE_BY_SIDE]
    ]
    dossier = await dossiers.read(connection, members[0].id)
    return {"dossier": dossier, "columns": columns, "more": len(members) > SIDE_BY_SIDE}


def steps_of(log: Log) -> list[Step]:
    results: defaultdict[int | None, dict[int, ToolResult]] = defaultdict(dict)
    for result in log.results.values():
        results[result.turn][result.index] = result
    steps = []
    for turn in log.turns.values():
        shown = {result.output for result in results[turn.parent].values()}
        messages = [each for each in turn.exchange.messages if each.content not in shown]
        steps.append(Step(turn, messages, results[turn.number]))
    return steps
