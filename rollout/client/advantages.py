"""What each episode of a batch counts for. Neither figure depends on how it is segmented."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from rollout.records.episode import Episode
from rollout.records.errors import InvalidInput

Estimator = Literal["grpo", "unnormalized", "leave-one-out"]
Weighting = Literal["episode", "token", "teacher"]

EPSILON = 1e-6


def advantages_of(
    episodes: Sequence[Episode], estimator: Estimator = "grpo"
) -> NDArray[np.float64]:
    """One for each episode: 0 without a reward or a rival, and a window's own reward."""
    check_choice("advantages", estimator, Estimator)
    advantages = np.zeros(len(episodes))
    groups: defaultdict[str, list[int]] = defaultdict(list)
    for place, episode in enumerate(episodes):
        if episode.reward is not None and episode.window is not None:
            advantages[place] = episode.reward
        elif episode.reward is not None:
            groups[episode.group_id].append(place)
    for places in groups.values():
        rewards = np.array([episodes[place].reward for place in places])
        if np.ptp(rewards) == 0:
            continue
        centred = rewards - rewards.mean()
        if estimator == "grpo":
            centred /= rewards.std(ddof=1) + EPSILON
        elif estimator == "leave-one-out":
            centred *= len(rewards) / (len(rewards) - 1)
        advantages[places] = centred
    return advantages


def weights_of(
    episodes: Sequence[Episode], weighting: Weighting = "episode"
) -> NDArray[np.float64]:
    """The weight of each trained token of each episode. Over a batch's tokens they sum to 1."""
    check_choice("weights", weighting, Weighting)
    tokens = np.array(
        [sum(len(each.sampled_logprobs) for each in episode.segments) for episode in episodes]
    )
    shares = (tokens if weighting == "token" else tokens > 0).astype(np.float64)
    if weighting == "teacher":
        taught = Counter(each.teacher for each, n in zip(episodes, tokens, strict=True) if n)
        shares /= [taught[episode.teacher] or 1 for episode in episodes]
    weights: NDArray[np.float64] = shares / (shares.sum() or 1) / np.maximum(tokens, 1)
    return weights


def check_choice(name: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise InvalidInput(f"'{name}' must be one of {', '.join(get_args(choices))}, not {value!r}")
