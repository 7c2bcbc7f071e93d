"""Episodes as the arrays of a training step."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rollout.client.advantages import Estimator, Weighting, advantages_of, check_choice, weights_of
from rollout.records.episode import Episode
from rollout.records.segment import Segment

Layout = Literal["padded", "packed"]
Tensors = Literal["numpy", "torch"]
Arrays = dict[str, NDArray[Any]]

TEACHER_ARRAYS = ("teacher_logprobs", "teacher_top_ids", "teacher_top_logprobs")
_WIDE = {"b": np.bool_, "i": np.int64, "f": np.float32}  # by kind; torch indexes with int64


def pack(
    episodes: Sequence[Episode],
    layout: Layout = "padded",
    *,
    tensors: Tensors = "numpy",
    advantages: Estimator = "grpo",
    weights: Weighting = "episode",
    pad_id: int = 0,
) -> dict[str, Any]:
    """One row for each segment: [rows, longest] if padded, and end to end if packed.

    Entry i of each array describes token i. docs/training.md lists the arrays.
    """
    check_choice("layout", layout, Layout)
    check_choice("tensors", tensors, Tensors)
    segments = [segment for episode in episodes for segment in episode.segments]
    owners = np.repeat(np.arange(len(episodes)), [len(each.segments) for each in episodes])
    lengths = np.array([len(segment.token_ids) for segment in segments], np.int32)
    width = int(lengths.max(initial=0))
    edges = np.cumsum(
        [0, *(lengths if layout == "packed" else [width] * len(segments))], dtype=np.int64
    )

    flat = _token_arrays(segments, edges, pad_id)
    shares = zip(
        edges,
        edges[1:],
        advantages_of(episodes, advantages)[owners],
        weights_of(episodes, weights)[owners],
        strict=False,
    )
    flat["advantages"], flat["loss_weights"] = np.zeros((2, edges[-1]), np.float32)
    for start, end, advantage, weight in shares:
        mask = flat["loss_mask"][start:end]
        np.multiply(mask, np.float32(advantage), out=flat["advantages"][start:end])
        np.multiply(mask, np.float32(weight), out=flat["loss_weights"][start:end])
    flat |= _extra_arrays(segments, edges, flat["loss_mask"])

    if layout == "packed":
        arrays = flat
        arrays["position_ids"] = np.arange(edges[-1]) - np.repeat(edges[:-1], lengths)
        arrays["cu_seqlens"] = edges.astype(np.int32)
    else:
        arrays = {
            name: array.reshape(len(segments), width, *array.shape[1:])
            for name, array in flat.items()
        }
        arrays["attention_mask"] = np.arange(width, dtype=np.int32) < lengths[:, None]
    rewards = [np.nan if episode.reward is None else episode.reward for episode in episodes]
    arrays["rewards"] = np.array(rewards, np.float32)[owners]
    arrays["episode_index"] = owners
    if tensors == "numpy":
        return arrays
    import torch

    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _token_arrays(segments: Sequence[Segment], edges: NDArray[Any], pad_id: int) -> Arrays:
    ids, logprobs = np.empty(edges[-1], np.int64), np.zeros(edges[-1], np.float32)
    versions, mask = np.full(edges[-1], -1, np.int32), np.empty(edges[-1], np.bool_)
    for segment, start, end in zip(segments, edges, edges[1:], strict=False):
        row, filled = slice(start, end), start + len(segment.token_ids)
        ids[start:filled], ids[filled:end] = segment.token_ids, pad_id
        own = versions[row]
        for first, last, version in segment.spans:
            own[first:last] = version
        logprobs[row][np.greater_equal(own, 0, out=mask[row])] = segment.sampled_logprobs
    return {"input_ids": ids, "loss_mask": mask, "logprobs": logprobs, "policy_versions": versions}


def _extra_arrays(segments: Sequence[Segment], edges: NDArray[Any], mask: NDArray[Any]) -> Arrays:
    arrays: Arrays = {}

    def array(name: str, like: NDArray[Any], fill: int) -> NDArray[Any]:
        if name not in arrays:
            dtype = np.int16 if name == "routed_experts" else _WIDE[like.dtype.kind]
            arrays[name] = np.full((len(mask), *like.shape[1:]), fill, dtype)
        return arrays[name]

    sizes = (each.extras.sampling_mask_sizes for each in segments)
    widest = max((each.max(initial=0) for each in sizes if each is not None), default=0)
    for segment, start, end in zip(segments, edges, edges[1:], strict=False):
        if not (extras := segment.extras.arrays()):
            continue
        trained = start + np.flatnonzero(mask[start:end])
        for name in extras.keys() & TEACHER_ARRAYS:
            array(name, extras[name], 0)[trained] = extras[name]
            array("teacher_mask", mask, 0)[trained] = True
        if (experts := extras.get("routed_experts")) is not None:
            array("routed_experts", experts, -1)[start : start + len(experts)] = experts
        if "sampling_mask_ids" in extras:
            allowed = np.full((len(trained), widest), -1)
            allowed[np.arange(widest) < extras["sampling_mask_sizes"][:, None]] = extras[
                "sampling_mask_ids"
            ]
            array("sampling_mask", allowed, -1)[trained] = allowed
    return arrays
