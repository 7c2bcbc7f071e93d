import time

import pytest
from aiohttp import web

from rollout.records.errors import InvalidInput
from rollout.tools.research.documents import Documents
from tests.support.agents import TASK, outputs
from tests.support.engine import tool_call
from tests.support.web import pdf

RESULT = {"url": "https://a.example/", "title": "A", "content": "About\n a."}
WORK = {
    "id": "https://openalex.example/W1",
    "doi": "https://doi.example/10.1/x",
    "display_name": "On tides",
    "publication_year": 2020,
    "cited_by_count": 7,
    "open_access": {"is_oa": False, "oa_url": None},
    "abstract_inverted_index": {"tides": [0, 2], "follow": [1]},
}


def search(query, **more):
    return tool_call("search", query=query, **more)


def answer(site, path, *responses):
    """Give these in turn, and then the last again: a body, or a status. Returns the times asked."""
    times = []

    async def page(_):
        response = responses[min(len(times), len(responses) - 1)]
        times.append(time.monotonic())
        if isinstance(response, int):
            return web.Response(
                status=response, headers={"Retry-After": "1"} if response == 429 else {}
            )
        return web.json_response(response)

    site.pages[path] = page
    return times


def test_a_folder_is_searched_and_its_documents_are_visited(deploy, tmp_path):
    (folder := tmp_path / "documents" / "sea life").mkdir(parents=True)
    (folder / "whales.MD").write_bytes(b"\xef\xbb\xbf# Whales\r\nWhales sing. Whales dive.\r\n")
    (folder / "krill.html").write_text(
        "<html><body><p>Whales eat krill by the ton.</p></body></html>"
    )
    (folder / "tides.pdf").write_bytes(pdf("Tides follow the moon."))
    (folder / ".hidden.txt").write_text("Whales.")
    deployment = deploy(documents=folder.parent, tools=["google_search=search", "scholar", "visit"])
    whales, moon, nothing, page = outputs(
        deployment,
        tool_call("google_search", query="WHALES?"),
        tool_call("scholar", query="moon"),
        tool_call("google_search", query="?!"),
        tool_call("visit", url="doc:sea life/whales.MD"),
    )
    urls = [line for line in whales.splitlines() if line.startswith("doc:")]
    assert urls == ["doc:sea life/whales.MD", "doc:sea life/krill.html"]
    assert "doc:sea life/tides.pdf\nTides follow the moon." in moon
    assert (nothing, page) == ("No results.", "# Whales\nWhales sing. Whales dive.\n")


async def test_pages_of_a_folder_hold_each_document_once(tmp_path):
    for number in range(25):
        (tmp_path / f"{number}.txt").write_text(
            "\u9cb8\u9c7c\u4f1a\u5531\u6b4c " * 100 * (number + 1)
        )
    documents = Documents(tmp_path)
    pages = [await documents.search("\u9cb8\u9c7c", page) for page in (1, 2, 3, 4)]
    assert [len(page) for page in pages] == [10, 10, 5, 0]
    assert len({hit.url for page in pages for hit in page}) == 25


def test_an_empty_folder_or_a_damaged_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match="has no text"):
        Documents(tmp_path)
    (tmp_path / "torn.pdf").write_bytes(b"%PDF-1.7 torn")
    with pytest.raises(InvalidInput, match=r"cannot read .*torn\.pdf"):
        Documents(tmp_path)


def test_search_without_a_provider_is_refused_at_submit(deployment):
    with pytest.raises(InvalidInput, match="'search' needs a server with --documents"):
        deployment.client.submit([TASK], tools=["search"])


def test_searxng_is_paged_waited_for_and_filtered(deploy, site):
    blocked = RESULT | {"url": "https://huggingface.co/datasets/quiz"}
    times = answer(site, "/search", 429, 502, {"results": [blocked, RESULT, {"url": None}]})
    deployment = deploy(searxng_url=site.url, tools=["search"])
    assert outputs(deployment, search("!!g a&b", page=2)) == ["A\nhttps://a.example/\nAbout a."]
    assert dict(site.requests[-1].query) == {"q": "g a&b", "pageno": "2", "format": "json"}
    assert times[1] - times[0] > 0.99


def test_requests_keep_to_the_rate(deploy, site):
    times = answer(site, "/search", {"results": []})
    deployment = deploy(searxng_url=site.url, provider_rate=5, tools=["search"])
    started = time.monotonic()
    outputs(deployment, *map(search, "abcd"))
    assert len(times) == 4
    assert times[-1] - started > 0.59


def test_a_refused_query_is_shown_and_a_provider_that_is_away_is_a_fault(deploy, site):
    deployment = deploy(
        searxng_url=site.url, provider_patience=0.3, tools=["search"], max_attempts=2
    )
    down = {"results": [], "unresponsive_engines": [["google", "timeout"]]}
    answer(site, "/search", 400)
    assert "refused this query" in outputs(deployment, search("a"))[0]
    answer(site, "/search", down, {"results": [RESULT]})
    assert outputs(deployment, search("matches nothing")) == ["No results."]
    for response, cause in [
        (503, "status 503"),
        (down, "engines are down"),
        (403, "search.formats"),
    ]:
        answer(site, "/search", response)
        (episode,) = deployment.play(TASK, search("a"), "Done.")
        assert (episode.status, episode.reward) == ("failed", None)
        assert cause in episode.cause


def test_openalex_is_paged_and_waited_for_and_its_key_stays_out_of_errors(deploy, site):
    bare = WORK | {"doi": None, "abstract_inverted_index": None}
    answer(site, "/works", 403, {"meta": {"count": 22}, "results": [WORK, bare]}, 429)
    settings = {"openalex_url": site.url, "openalex_key": "s3cret", "provider_patience": 0.9}
    deployment = deploy(tools=["scholar"], **settings)
    (shown,) = outputs(deployment, tool_call("scholar", query="tides", page=3))
    assert shown.startswith(f"On tides (2020; cited by 7)\n{WORK['doi']}\ntides follow tides\n\n")
    assert WORK["id"] in shown
    asked = {"search": "tides", "page": "3", "per_page": "10", "api_key": "s3cret"}
    assert asked.items() <= dict(site.requests[-1].query).items()
    (episode,) = deployment.play(TASK, tool_call("scholar", query="more"), max_attempts=1)
    assert episode.cause == "OpenAlex does not answer: status 429"
