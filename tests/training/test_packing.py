import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollout.client.advantages import advantages_of
from rollout.client.packing import pack
from rollout.records.episode import Episode
from rollout.records.errors import InvalidInput
from rollout.records.log import Span
from rollout.records.segment import Segment


def segment(context, sampled):
    ids, spans = (
        np.arange(1, context + sampled + 1, dtype=np.int32),
        [Span(context, context + sampled, 3)],
    )
    return Segment("main", "start", ids, spans, -np.arange(1, sampled + 1, dtype=np.float32))


def episode(reward, group="g", shapes=((1, 1),)):
    return Episode(
        "e", "t", group, "completed", reward, segments=[segment(*each) for each in shapes]
    )


SHAPES = st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=3)
EPISODES = st.lists(
    st.builds(episode, st.none() | st.floats(-2, 2), st.sampled_from("ab"), SHAPES),
    min_size=1,
    max_size=6,
)


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [("grpo", [1.5, -0.5]), ("unnormalized", [0.75, -0.25]), ("leave-one-out", [1, -1 / 3])],
)
def test_advantages_compare_rewards_within_a_group(estimator, expected):
    episodes = [
        *map(episode, (1, 0, 0, 0, None)),
        episode(5, "alone"),
        *[episode(0.1, "equal")] * 3,
    ]
    assert advantages_of(episodes, estimator) == pytest.approx(
        [*expected, *expected[1:] * 2, 0, 0, 0, 0, 0], 1e-5
    )


@given(EPISODES)
def test_both_layouts_hold_each_segments_own_arrays(episodes):
    padded, packed = pack(episodes, pad_id=77), pack(episodes, "packed")
    segments, real = [s for each in episodes for s in each.segments], padded["attention_mask"]
    fields = {
        "input_ids": "token_ids",
        "loss_mask": "loss_mask",
        "logprobs": "logprobs",
        "policy_versions": "policy_versions",
    }
    for name, field in fields.items():
        assert (packed[name] == np.concatenate([getattr(each, field) for each in segments])).all()
    for name in (*fields, "advantages", "loss_weights"):
        assert (padded[name][real] == packed[name]).all()
    assert (packed["position_ids"] == packed["input_ids"] - 1).all()
    assert np.diff(packed["cu_seqlens"]).tolist() == real.sum(1).tolist()
    assert (padded["input_ids"][~real] == 77).all()
    assert not padded["loss_weights"][~padded["loss_mask"]].any()


@given(EPISODES)
def test_an_episode_counts_the_same_however_it_is_segmented(episodes):
    arrays = pack(episodes)
    weights, owners = arrays["loss_weights"], arrays["episode_index"]
    assert np.bincount(owners, weights.sum(1)) == pytest.approx(1 / len(episodes), 1e-5)
    pulls = np.bincount(owners, (weights * arrays["advantages"]).sum(1))
    assert pulls == pytest.approx(advantages_of(episodes) / len(episodes), abs=1e-5)
    by_token = pack(episodes, weights="token")
    assert by_token["loss_weights"][arrays["loss_mask"]] == pytest.approx(
        1 / arrays["loss_mask"].sum()
    )


def test_a_misspelt_choice_is_refused():
    with pytest.raises(InvalidInput, match="leave-one-out"):
        pack([episode(1)], advantages="rloo")
