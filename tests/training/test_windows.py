import pytest

from examples.house_prices import house_prices
from rollout.records.errors import InvalidInput
from tests.support.engine import bash, in_order, tool_call
from tests.support.service import assert_exact

TASK = {
    "prompt": "Predict.",
    "tools": ["bash", "run_experiment"],
    "grader": {"kind": "metric", "metric": "mae", "labels": {"a": 137.25}, "bronze": 9, "gold": 1},
}
FIT = """awk -F, 'NR == FNR && FNR > 1 {
    for (i = 1; i <= 4; i++) x[i] = i == 1 ? 1 : i == 4 ? $2 * $4 : $i
    x[5] = $5
    for (i = 1; i <= 4; i++) for (j = 1; j <= 5; j++) m[i, j] += x[i] * x[j]
}
NR > FNR && FNR == 1 {
    for (i = 1; i <= 4; i++) for (k = 1; k <= 4; k++) if (k != i) {
        f = m[k, i] / m[i, i]
        for (j = 1; j <= 5; j++) m[k, j] -= f * m[i, j]
    }
    for (i = 1; i <= 4; i++) w[i] = m[i, 5] / m[i, i]
    print "id,price"
}
NR > FNR && FNR > 1 { print $1 "," w[1] + w[2] * $2 + w[3] * $3 + w[4] * $2 * $4 }
' train.csv test.csv > submission.csv"""


def experiment(command):
    return tool_call("run_experiment", command=command)


def predict(value):
    return experiment(f"echo fitted; printf 'id,y\\na,{value}\\n' > submission.csv")


def test_each_window_has_its_reward_and_trains_its_own_turns(deployment):
    replies = [bash("ls"), experiment("false"), *map(predict, (100, 130, 137)), experiment("true")]
    deployment.engine.script = in_order(*replies, predict(135), "Done.")
    run = deployment.client.submit([TASK], windows=True)
    (batch,) = run.batches(groups=6)
    windows = batch.episodes
    assert [each.reward for each in windows] == pytest.approx([-1, -0.4, 1.2, 2.2, -0.6, 0.8])
    assert [len(each.segments[0].spans) for each in windows] == [2, 1, 1, 1, 1, 1]
    assert windows[2].tool_calls[0].output == "fitted\n[the submission is valid]"
    arrays = batch.pack()
    assert arrays["advantages"].sum(1) / arrays["loss_mask"].sum(1) == pytest.approx(
        arrays["rewards"]
    )
    assert arrays["loss_weights"].sum(1) == pytest.approx([1 / 6] * 6)
    run.wait()
    last = deployment.engine.log.pop()
    assert "137.25" not in last.text
    assert_exact(windows, deployment.engine)
    assert run.accounts().filtered == len(last.sampled)


def test_a_window_arrives_while_its_episode_runs_and_is_recalled_after_a_leak(deployment):
    secret = "the-private-labels-key"
    task = TASK | {"secrets": [secret]}
    spell = experiment(f"echo '{secret[::-1]}' | rev")
    state = {"go on": False}

    def script(asked):
        if asked.turn == 0:
            return predict(137)
        if secret in asked.text:
            return "Done."
        return spell if state["go on"] else bash("sleep 0.05")

    deployment.engine.script = script
    run = deployment.client.submit([task], windows=True, max_turns=2000)
    batches = run.batches()
    first = next(batches)
    assert (first.episodes[0].audit.verdict, run.status().running) == ("clean", 1)
    first.ack(step=3)
    state["go on"] = True
    assert list(batches) == []
    assert [each.step for each in run.accounts().recalled] == [3]


def test_the_example_task_can_be_won(deployment):
    (episode,) = deployment.play(house_prices(0), experiment(FIT), "Done.")
    assert episode.reward == 2


def test_windows_need_the_tool_and_the_tool_needs_a_metric(deployment):
    with pytest.raises(InvalidInput, match="add it to 'tools'"):
        deployment.client.submit([{"prompt": "Go."}], windows=True)
    with pytest.raises(InvalidInput, match="kind 'metric'"):
        deployment.client.submit([{"prompt": "Go."}], tools=["run_experiment"])
