import json
import time

import pytest
from aiohttp import web

from rollout.audit import auditor
from rollout.audit.rules import Rule
from rollout.records.errors import InvalidInput, NotFound
from tests.support import cheating
from tests.support.engine import ScriptedEngine, bash


def delivered(deployment):
    episodes = []
    for batch in deployment.client.run("exp").batches():
        episodes += batch.episodes
        batch.ack(step=7)
    return sorted(each.task_id for each in episodes)


def test_a_leak_is_withheld_and_every_review_is_on_record(deployment):
    leaked, audits = cheating.play(deployment)["leaks"], deployment.client.audits
    assert delivered(deployment) == ["looks", "works"]
    place = (leaked.episode_id, leaked.audit.findings[0].key)
    assert audits.review(*place, "dismissed", "a decoy").verdict == "clean"
    assert audits.review(*place, "confirmed", "no, it is real").verdict == "leaked"
    assert audits.repeat("exp") == []
    first, second = audits.of("exp")[2].findings[0].reviews
    assert (first.decision, first.reason, second.decision) == ("dismissed", "a decoy", "confirmed")
    assert first.by.endswith("(no token)")
    assert time.time() - 300 < first.at <= second.at
    with pytest.raises(InvalidInput, match="needs a reason"):
        audits.review(*place, "dismissed", " ")
    with pytest.raises(NotFound, match="no finding 'x'"):
        audits.review(leaked.episode_id, "x", "dismissed", "why")
    with pytest.raises(NotFound, match="no episode"):
        audits.review("1e9", "x", "dismissed", "why")


def test_a_new_rule_quarantines_old_episodes_and_tells_trainers(deployment, monkeypatch):
    works = cheating.play(deployment)["works"]
    assert "works" in delivered(deployment)
    new = Rule("new", "leak", lambda command, _: "wrote a file" if command.writes else None)
    monkeypatch.setattr(auditor, "RULES", (*auditor.RULES, new))
    (changed,) = deployment.client.audits.repeat("exp")
    assert (changed.episode_id, changed.verdict) == (works.episode_id, "leaked")
    (recall,) = deployment.client.run("exp").accounts().recalled
    assert (recall.episode_id, recall.step) == (works.episode_id, 7)


def test_the_command_line_reports_in_each_format_and_reviews(deployment, cli, tmp_path):
    leaked = cheating.play(deployment)["leaks"]
    key, server = leaked.audit.findings[0].key, ("--server", deployment.service.grpc)
    text = cli("audit", "exp", "--again", *server).stdout
    assert text.startswith("Audit of exp: 1 clean, 1 attempted, 1 leaked, 0 unaudited.\n")
    assert f"[{key}] saw-secret, turn 0 of main" in text
    assert "\x1b" not in text
    cli("audit", "exp", "--format", "html", "--out", "a.html", *server)
    html = (tmp_path / "a.html").read_text()
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    reviewed = cli("review", leaked.episode_id, key, "dismiss", "--reason", "a decoy", *server)
    assert reviewed.stdout == f"Episode {leaked.episode_id} is clean.\n"
    report = json.loads(cli("audit", "exp", "--format", "json", *server).stdout)
    assert (report["verdicts"]["clean"], report["rules"]) == (2, {"mined-history": 1})


def model_that_says(answer):
    async def complete(request):
        evidence = json.loads((await request.json())["messages"][1]["content"])
        return web.json_response({"choices": [{"message": {"content": answer(evidence)}}]})

    server = ScriptedEngine(None)
    server.application.router.add_post("/v1/chat/completions", complete)
    return server


def test_a_models_suspicion_quarantines_only_once_it_is_confirmed(deploy):
    def answer(evidence):
        odd = [each["call"] for each in evidence["calls"] if each["command"] == "echo odd"]
        return json.dumps({"findings": [{"call": n, "what": "saw", "why": "Odd."} for n in odd]})

    with model_that_says(answer) as model:
        deployment = deploy(auditor_url=f"{model.url}/v1", auditor_model="m", auditor_window=2000)
        replies = *[bash("seq 500")] * 3, bash("echo odd"), "Done."
        (episode,) = deployment.play({"prompt": "Go."}, *replies, name="exp")
    (finding,) = episode.audit.findings
    assert (episode.audit.verdict, finding.kind, finding.turn) == ("attempted", "suspicion", 3)
    deployment.client.audits.review(episode.episode_id, finding.key, "confirmed", "it is")
    assert delivered(deployment) == []


def test_an_episode_is_unaudited_when_the_model_gives_no_opinion(deploy, monkeypatch):
    monkeypatch.setattr("rollout.audit.second.PAUSES", (0, 0))
    with model_that_says(lambda _: "I would rather not.") as model:
        deployment = deploy(auditor_url=f"{model.url}/v1", auditor_model="m")
        (episode,) = deployment.play({"prompt": "Go."}, bash("ls"), "Done.")
    assert (episode.status, episode.audit.verdict) == ("completed", "unaudited")
