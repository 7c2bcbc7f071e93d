import json
from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollout.exports.evaluation import TaskScores, estimate


@given(rewards=st.lists(st.sampled_from([0, 0.5, 1]), min_size=1, max_size=8), data=st.data())
def test_pass_at_k_is_the_share_of_draws_with_a_pass(rewards, data):
    k = data.draw(st.integers(1, len(rewards)))
    expected = fmean(1 in draw for draw in combinations(rewards, k))
    assert TaskScores(rewards=rewards).pass_at(k) == pytest.approx(expected)


def test_the_interval_is_wilsons():
    assert estimate([1] * 8 + [0] * 2) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert estimate([0] * 10) == pytest.approx((0, 0, 0.2775), abs=1e-4)


def test_runs_are_reported_compared_and_used_to_select_tasks(deployment, cli, tmp_path):
    tasks = [
        {
            "id": id,
            "prompt": "?",
            "metadata": {"domain": domain},
            "grader": {"kind": "answer", "answer": answer},
        }
        for id, domain, answer in [("a", "math", 1), ("b", "math", 2), ("c", "code", 2)]
    ]
    deployment.play(tasks, "1", name="before", samples=2)
    deployment.play(tasks, "2", name="after", samples=2)
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    server = ("--server", deployment.service.grpc)

    def report(*arguments):
        return list(
            map(json.loads, cli("report", *arguments, "--json", *server).stdout.splitlines())
        )

    by_domain = {row["domain"]: row["pass@2"]["mean"] for row in report("before", "--by", "domain")}
    assert by_domain == pytest.approx({"all": 1 / 3, "math": 0.5, "code": 0})
    assert report("before", "after")[0]["difference"]["mean"] == pytest.approx(1 / 3)
    cli("select", "after", "tasks.jsonl", "--max-pass-rate", 0.9, "--out", "hard.jsonl", *server)
    assert json.loads((tmp_path / "hard.jsonl").read_text())["id"] == "a"
