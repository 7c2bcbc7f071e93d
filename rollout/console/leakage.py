"""The pages that answer "did this run cheat?"."""

import asyncio
from typing import Any, cast

from aiohttp import web
from yarl import URL

from rollout.audit import revision
from rollout.audit.auditor import RULE_NAMES
from rollout.console.charts import plot
from rollout.console.pages import PAGE, Address, download, guarded, page, redirect, routes
from rollout.console.report import Format, render_report
from rollout.store import audits, overview
from rollout.store.database import Connection

QUEUE_PAGE = 20


@page("/leakage", "leakage.html")
async def by_run(connection: Connection, address: Address) -> dict[str, Any]:
    return {"rows": await overview.list_runs(connection, address.text("name"), address.page, PAGE)}


@page("/runs/{run}/leakage", "run_leakage.html")
async def of_run(connection: Connection, address: Address) -> dict[str, Any]:
    run, facet = await address.run(connection), address.choice("by", ("rule", "task", "image"))
    versions = await overview.by_version(connection, run)
    trend = {
        verdict: [(row.version, 100 * getattr(row, verdict) / row.episodes) for row in versions]
        for verdict in ("attempted", "leaked")
    }
    return {
        "run": run,
        "facet": facet,
        "total": await overview.total(connection, run),
        "trend": plot(trend, "%"),
        "rows": await overview.worst_first(connection, run, facet, address.page, PAGE),
    }


@page("/findings", "findings.html")
async def queue(connection: Connection, address: Address) -> dict[str, Any]:
    run = await address.run(connection) if address.text("run") else None
    choices = {"state": ("open", "confirmed", "dismissed"), "rule": ("", *RULE_NAMES)}
    filters = {name: address.choice(name, among) for name, among in choices.items()}
    rows = await audits.queue(connection, run, filters, address.page, QUEUE_PAGE)
    return {"run": run, "rows": rows, "choices": choices, "size": QUEUE_PAGE}


@routes.post("/episodes/{episode}/findings/{key}")
@guarded
async def review(request: web.Request) -> web.StreamResponse:
    address, form = Address(request), await request.post()
    episode, console = address.number("episode"), address.console
    by = await console.name_of(request.headers.get("Authorization", ""))
    await revision.review(
        *(console.database, episode, address.text("key"), str(form.get("decision"))),
        by=by or "the console (no token)",
        reason=str(form.get("reason", "")),
    )
    back = URL(f"/episodes/{episode}")
    if "queue" in form:
        back = URL("/findings").with_query(str(form["queue"]))
    return redirect(str(back))


@routes.get("/runs/{run}/report.{format:html|json}")
@guarded
async def report(request: web.Request) -> web.StreamResponse:
    address = Address(request)
    database, format = address.console.database, cast(Format, address.text("format"))
    run = await database.transact(address.run)
    episodes = [each.report() async for each in audits.of_run(database, run)]
    text = await asyncio.to_thread(render_report, run.name, episodes, format)
    return download(f"audit-{run.name}.{format}", text.encode())
