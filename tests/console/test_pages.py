import html
import re
from urllib.parse import urljoin

import requests

from rollout.console.pages import PAGE
from tests.support import cheating
from tests.support.agents import spawn, working
from tests.support.engine import bash, tool_call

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


def test_an_episode_shows_its_seal_and_diff_and_its_artifacts_only_download(deployment):
    cheating.play(deployment)
    assert "Secrets looked for 1" in words(deployment, "/episodes/1/seal")
    base = deployment.service.http
    assert "+fine" in requests.post(f"{base}/episodes/1/diff", headers={"Origin": base}).text
    artifact = get(deployment, "/episodes/1/artifacts/0")
    assert cheating.MARKUP in artifact.text
    assert artifact.headers["Content-Disposition"] == 'attachment; filename="page.html"'
    assert artifact.headers["Content-Type"] == "application/octet-stream"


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


def test_the_timeline_has_subagents_and_windows(deployment):
    grader = {"kind": "metric", "metric": "mae", "labels": {"a": 1}, "bronze": 9, "gold": 1}
    task = {"prompt": "Go.", "tools": ["spawn_subagent", "run_experiment"], "grader": grader}
    deployment.engine.script = working(
        [spawn("Look."), tool_call("run_experiment", command="true")]
    )
    deployment.play(task, windows=True)
    lanes = words(deployment, "/episodes/1/timeline")
    assert re.search(r"main start 0.2 .* main/0.0.0 start 0.0 .* main window, ready", lanes)
    assert "Found." in words(deployment, "/episodes/1/turn?agent=main/0.0.0&turn=0")


def test_the_token_view_has_the_teachers_scores(deploy, engine, model):
    deployment = deploy(teachers={"big": {"model": str(model), "engine": engine.url}})
    (batch,) = deployment.client.submit([{"prompt": "Go."}], teacher="big").batches()
    scores = batch.episodes[0].segments[0].extras.teacher_logprobs
    shown = html.unescape(get(deployment, "/episodes/1/tokens?shade=teacher").text)
    assert re.findall(r"teacher's logprob (-[\d.]+)", shown) == [f"{each:.3f}" for each in scores]
