"""Checks stored logprobs against a fresh forward pass."""

from dataclasses import dataclass

import numpy as np

from rollout.records.segment import Segment
from rollout.tokens.policy import Policy

FLOAT32_TOLERANCE, HALF_TOLERANCE = 1e-3, 0.5


@dataclass(frozen=True, slots=True)
class Disagreement:
    position: int
    token_id: int
    text: str
    stored: float
    scored: float


@dataclass(frozen=True, slots=True)
class Verification:
    checked_tokens: int
    skipped_tokens: int
    largest_difference: float = 0
    disagreement: Disagreement | None = None


async def usual_tolerance(policy: Policy) -> float:
    return FLOAT32_TOLERANCE if await policy.engine.uses_float32() else HALF_TOLERANCE


async def verify_segment(
    policy: Policy, segment: Segment, *, version: int, temperature: float, tolerance: float
) -> Verification:
    """Only tokens of `version`, the one that the engine holds now, can be checked."""
    positions = np.flatnonzero(segment.policy_versions == version)
    skipped = len(segment.sampled_logprobs) - len(positions)
    if not len(positions):
        return Verification(0, skipped)
    scored = await policy.engine.score(segment.token_ids, positions.tolist(), temperature)
    differences = np.abs(scored - segment.logprobs[positions])
    disagreement = None
    if len(wrong := np.flatnonzero(~(differences <= tolerance))):
        position = int(positions[wrong[0]])
        token_id = int(segment.token_ids[position])
        text = policy.model.vocabulary.decode([token_id])
        stored = float(segment.logprobs[position])
        disagreement = Disagreement(position, token_id, text, stored, float(scored[wrong[0]]))
    return Verification(len(positions), skipped, float(differences.max()), disagreement)
