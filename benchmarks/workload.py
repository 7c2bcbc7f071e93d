"""The conversation that collectors are measured on: 60 turns, 250 tokens sampled and 500 observed.

The text is Python's own documentation and source, so it is the same on every machine with the same
Python. The model has SmolLM2's vocabulary and Qwen3's template.
"""

import argparse
import inspect
import random
import typing
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

from tokenizers import Tokenizer

from tests.support.engine import bash
from tests.support.models import make_model, tokenizer_of

EPISODES, TURNS, SAMPLED, OBSERVED = 16, 60, 250, 500
PROMPT = "Read the files one at a time, and say what you find."


@dataclass(frozen=True)
class Workload:
    model: Path
    tokenizer: Tokenizer
    replies: list[str]
    observations: list[str]  # the one at index i answers reply i

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    @property
    def files(self) -> dict[str, str]:
        return {f"{turn}.txt": text for turn, text in enumerate(self.observations)}


def make_workload(folder: Path, *, tool_calls: bool, turns: int = TURNS) -> Workload:
    """With `tool_calls`, each reply but the last ends in a call that prints its observation."""
    tokenizer = tokenizer_of(model := make_model(folder / "model"))
    chance = random.Random(0)

    def cuts(text: str, sizes: list[int]) -> list[str]:
        ids = tokenizer.encode(text).ids
        starts = [chance.randrange(len(ids) - size) for size in sizes]
        return [tokenizer.decode(ids[at : at + n]) for at, n in zip(starts, sizes, strict=True)]

    calls = [bash(f"cat {turn}.txt") if tool_calls else "" for turn in range(turns - 1)] + [""]
    prose = " ".join(" ".join(topics.values()).split())
    thoughts = cuts(prose, [SAMPLED - 1 - len(tokenizer.encode(call).ids) for call in calls])
    source = inspect.getsource(argparse) + inspect.getsource(typing)
    return Workload(
        model,
        tokenizer,
        replies=[thought + call for thought, call in zip(thoughts, calls, strict=True)],
        observations=cuts(source, [OBSERVED] * (turns - 1)),
    )
