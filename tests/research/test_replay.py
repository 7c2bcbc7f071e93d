import asyncio
import secrets
import threading

import pytest
from aiohttp import web

from rollout import Client
from rollout.records.options import RunOptions
from rollout.records.settings import Settings
from rollout.server.background import background_service
from tests.support.agents import TASK, outputs
from tests.support.engine import in_order, tool_call
from tests.support.service import Deployment, eventually
from tests.support.web import serving

SEARCH = tool_call("search", query="tides")


async def ever_changing(_):
    result = {"url": "https://a.example/", "title": "A\0", "content": secrets.token_hex()}
    work = {
        "id": secrets.token_hex(),
        "display_name": "",
        "publication_year": 1,
        "cited_by_count": 0,
    }
    return web.json_response({"results": [result | work]})


@pytest.fixture
def deployment(deploy, site):
    site.pages["/search"] = ever_changing
    return deploy(searxng_url=site.url, provider_rate=1000, tools=["search"])


def test_a_recorded_run_replays_with_its_providers_switched_off(
    deploy, model, engine, database_url, tmp_path
):
    tools = ["search", "scholar", "visit"]
    with serving() as site:
        site.pages = dict.fromkeys(["/search", "/works", "/page"], ever_changing)
        visits = [tool_call("visit", url=f"{site.url}/{path}") for path in ("page", "gone")]
        replies = SEARCH, tool_call("scholar", query="tides"), "\n".join(visits), SEARCH, "Done."
        online = Settings(
            model=str(model),
            engine=engine.url,
            database_url=database_url,
            searxng_url=site.url,
            openalex_url=site.url,
            openalex_key="key",
            visit_networks=["127.0.0.1"],
            home=tmp_path,
        )
        with background_service(online, RunOptions()) as service, Client(service.grpc) as client:
            first = Deployment(service, client, engine, database_url)
            (recorded,) = first.play(TASK, *replies, tools=tools, tool_replay="record")
    assert len(site.requests) == 4
    (replayed,) = deploy().play(TASK, *replies, tools=tools, tool_replay="replay")
    assert len(replayed.tool_calls) == 5
    assert [call.output for call in replayed.tool_calls] == [
        call.output for call in recorded.tool_calls
    ]
    assert replayed.segments[0].token_ids.tolist() == recorded.segments[0].token_ids.tolist()


def test_each_mode_reads_and_writes_as_it_says(deployment):
    def seen(mode, **options):
        return outputs(deployment, SEARCH, tool_replay=mode, **options)[0]

    first = seen("auto")
    assert seen("auto") == seen("replay") == first != seen("off")
    assert seen("auto", recording="other") != first
    assert first != seen("record") == seen("replay")


def test_a_call_that_was_not_recorded_fails_the_episode_once(deployment, site):
    (episode,) = deployment.play(TASK, SEARCH, "Done.", tool_replay="replay")
    assert episode.status == "failed"
    assert "has no result of search" in episode.cause
    assert (len(deployment.engine.log), site.requests) == (1, [])


@pytest.mark.parametrize("mode", ["off", "auto"])
def test_equal_calls_in_flight_share_one_request(deployment, site, mode):
    other = tool_call("search", query="moon")
    first, second, third = outputs(deployment, SEARCH, other, SEARCH, tool_replay=mode)
    assert first == third != second
    assert len(site.requests) == 2


def test_cancelling_the_first_to_ask_does_not_fail_the_next(deployment, site):
    released = threading.Event()

    async def slow(request):
        await asyncio.to_thread(released.wait, 60)
        return await ever_changing(request)

    site.pages["/search"] = slow
    deployment.engine.script = in_order(SEARCH, "Done.")
    first = deployment.client.submit([TASK], tool_replay="auto")
    eventually(lambda: site.requests)
    second = deployment.client.submit([TASK], tool_replay="auto", max_attempts=1)
    eventually(lambda: len(deployment.engine.log) == 2)
    first.cancel()
    released.set()
    assert second.wait().completed == 1
