"""A subagent's key says where it came from: `main/12.0.3` is task 3 of call 0 in main's turn 12."""

import re
from typing import NamedTuple

SUBAGENT = re.compile(r"(.+)/(\d+)\.\d+\.\d+")


class Parent(NamedTuple):
    agent: str
    turn: int


def subagent_key(call_id: str, number: int) -> str:
    agent, turn, index = call_id.rsplit("/", 2)
    return f"{agent}/{turn}.{index}.{number}"


def parent_of(agent: str) -> Parent | None:
    found = SUBAGENT.fullmatch(agent)
    return Parent(found[1], int(found[2])) if found else None
