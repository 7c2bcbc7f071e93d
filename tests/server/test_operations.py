import json
import urllib.request

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from rollout.records.errors import Conflict, Denied, InvalidInput
from rollout.server.permits import MAX_DEPTH, covers
from rollout.store import retention
from sandboxes.seal.hosts import matching
from tests.support.engine import bash, in_order
from tests.support.service import eventually


def scrape(deployment):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = opener.open(f"{deployment.service.http}/metrics").read().decode()
    return {
        (sample.name.removeprefix("rollout_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_any_server_reports_what_all_workers_did(deploy):
    first, second = deploy(), deploy()
    tasks = [{"prompt": "Go."}, {"prompt": "Never.", "setup": "false"}]
    episodes = first.play(tasks, bash("true"), "Done.", name="r", samples=2)

    def ended():
        seen = scrape(second)
        return [seen.get(("episodes_ended_total", each)) for each in ("completed", "failed")]

    eventually(lambda: ended() == [2, 2])
    seen = scrape(first)
    assert seen["tokens_total", "sampled"] == sum(each.usage.sampled_tokens for each in episodes)
    assert seen["engine_seconds_bucket", "+Inf"] == seen["engine_seconds_count",] == 4
    assert seen["tool_seconds_count",] == seen["verdicts_total", "clean"] == 2
    assert seen["faults_total", "SandboxRefused"] == 2
    assert (seen["units_ready", "r"], seen["staleness", "r"]) == (1, 0)
    assert seen["workers", first.service.backend.settings.model] == 2


def test_arrays_expire_behind_the_horizon_and_all_else_stays(deploy, monkeypatch):
    monkeypatch.setattr(retention, "EXPIRY_SECONDS", 0.1)
    deployment = deploy(rewind_horizon=1)
    deployment.engine.script = in_order(bash("echo evidence"), "Done.")
    run = deployment.client.submit([{"id": n, "prompt": "Go."} for n in range(5)], samples=2)
    run.wait()
    before, batches, trained = list(run.episodes()), run.batches(), []
    for step in range(1, 5):
        (batch := next(batches)).ack(step=step)
        trained.append(batch.episodes[0].task_id)
    eventually(lambda: len(deployment.sql("SELECT FROM units WHERE expired")) == 2)
    for old, new in zip(before, run.episodes(), strict=True):
        kept = 0 if old.task_id in trained[:2] else len(old.segments[0].token_ids)
        assert len(new.segments[0].token_ids) == kept
        assert (new.tool_calls, new.audit, new.usage) == (old.tool_calls, old.audit, old.usage)
    with pytest.raises(Conflict, match="expired"):
        run.rewind(1)
    assert run.rewind(2) == 2


def test_a_task_gets_no_more_than_the_operator_permits(deploy):
    client = deploy(permitted_hosts=["*.allowed.test"], permitted_images=["ours/*"]).client
    refused = {
        "permitted_hosts": {"setup_hosts": ["*"]},
        "permitted_images": {"image": "theirs/python"},
        "permitted_memory_mb": {"limits": {"memory_mb": 1 << 20}},
    }
    for setting, asked in refused.items():
        with pytest.raises(Denied, match=setting):
            client.submit([{"prompt": "Go."}, {"prompt": "Go."} | asked])
    assert client.runs() == []


names = st.sampled_from(["a.test", "b.a.test", "c.b.a.test", "xa.test", "other"])
patterns = st.builds(
    str.__add__,
    names | names.map("*.{}".format) | st.just("*"),
    st.sampled_from(["", ":80", ":443", ":22"]),
)


@given(st.lists(patterns, max_size=3), patterns, names, st.sampled_from([22, 80, 443]))
def test_a_permitted_pattern_reaches_nothing_that_is_not_permitted(permitted, wanted, host, port):
    assert covers([wanted], wanted)
    if covers(permitted, wanted) and matching([wanted], host, port):
        assert matching(permitted, host, port)


def test_deep_nesting_is_refused_and_what_is_accepted_plays(deployment):
    def nested(depth):
        return {"prompt": "Go.", "metadata": {"x": json.loads("[" * depth + "]" * depth)}}

    assert deployment.play(nested(MAX_DEPTH - 2))[0].status == "completed"
    with pytest.raises(InvalidInput, match="deep"):
        deployment.client.submit([nested(MAX_DEPTH + 1)])
