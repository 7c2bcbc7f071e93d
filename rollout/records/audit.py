"""What the audit concluded about an episode."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["clean", "attempted", "leaked", "unaudited"]


class Finding(Struct, frozen=True):
    rule: str
    agent: str
    turn: int
    evidence: str


class Audit(Struct, frozen=True):
    verdict: Verdict = "unaudited"
    findings: tuple[Finding, ...] = ()
