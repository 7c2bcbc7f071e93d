import html
import re
from urllib.parse import urljoin

import requests

from rollout.console.pages import PAGE
from tests.support import cheating
from tests.support.engine import bash

LINK = re.compile(r'href="(/[^"#]*)')


def get(deployment, path, **options):
    return requests.get(urljoin(deployment.service.http, path), **options)


def words(deployment, path):
    return " ".join(re.sub(r"<[^>]*>", " ", get(deployment, path).text).split())


def crawl(deployment):
    """Every page that links lead to."""
    pages, pending = {}, ["/"]
    while pending:
        if (path := pending.pop()) not in pages:
            pages[path] = response = get(deployment, path)
            assert response.status_code == 200, path
            pending += map(html.unescape, LINK.findall(response.text))
    return {path: page for path, page in pages.items() if not path.startswith("/static")}


def test_every_link_works_and_no_page_lets_markup_through(deployment):
    assert len(crawl(deployment)) == 4
    cheating.play(deployment)
    pages = crawl(deployment)
    assert {"/episodes/3/tokens", "/groups/1", "/runs/exp/report.html"} <= pages.keys()
    for path, page in pages.items():
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        if not page.headers.get("Content-Disposition", "").startswith("attachment"):
            assert "<img" not in page.text, path
    assert "&lt;img" in pages["/episodes/3"].text
    assert "Let me see." in pages["/findings"].text


def test_the_figures_follow_episodes_and_reviews(deployment):
    leaked = cheating.play(deployment, samples=2)["leaks"]
    run = words(deployment, "/runs/exp")
    assert "Ended 6 of 6 Running 0 Mean reward 0.333" in run
    assert "Leaked 2 Attempted 2 Unaudited 0 Clean 2" in run
    assert "works" in words(deployment, "/runs/exp/tasks?passing=always")
    assert "works" not in words(deployment, "/runs/exp/tasks?passing=never")
    deployment.client.audits.review(
        leaked.episode_id, leaked.audit.findings[0].key, "dismissed", "x"
    )
    leakage = words(deployment, "/runs/exp/leakage")
    assert "Leaked 1 Attempted 2 Unaudited 0 Clean 3 Review open findings (3)" in leakage
    assert "saw-secret 1 1 0 0 16.7%" in leakage
    assert f"Episode {leaked.episode_id}" in words(deployment, "/findings?state=dismissed")


def test_a_long_episode_is_paged_and_a_turn_has_an_address(deployment):
    replies = *[bash("echo step")] * (PAGE + 2), "Done."
    deployment.play({"prompt": "Go."}, *replies, max_turns=PAGE + 5)
    assert get(deployment, "/episodes/1").text.count('id="turn-') == PAGE
    later = get(deployment, f"/episodes/1/turn?agent=main&turn={PAGE + 1}").text
    assert re.findall(r'id="turn-(\d+)', later) == [str(PAGE + n) for n in range(3)]
    assert "Tool message" not in later
    first = deployment.engine.log[0]
    about = f"position {len(first.prompt)}, id {first.sampled[0]}, logprob {first.logprobs[0]:.3f}"
    assert about in get(deployment, "/episodes/1/tokens").text


def test_another_site_cannot_review_and_a_bad_address_is_explained(deployment):
    leaked = cheating.play(deployment)["leaks"]
    base, form = deployment.service.http, {"decision": "dismissed", "reason": "x"}
    url = f"{base}/episodes/{leaked.episode_id}/findings/{leaked.audit.findings[0].key}"
    for headers in ({}, {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}):
        assert requests.post(url, form, headers=headers).status_code == 403
    assert deployment.client.audits.of("exp")[2].verdict == "leaked"
    assert "Dismissed" in requests.post(url, form, headers={"Origin": base}).text
    for path, status, hint in (
        ("/runs/nope", 404, "no run named"),
        ("/episodes/99", 404, "no episode 99"),
        ("/episodes/x", 400, "whole number"),
        ("/episodes/1/tokens?segment=4", 400, "below 1"),
        ("/?name=%00", 400, "NUL"),
        ("/findings?state=odd", 400, "one of open"),
    ):
        response = get(deployment, path)
        assert (response.status_code, hint in response.text) == (status, True), path
