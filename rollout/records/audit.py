"""What the audit concluded about an episode, and what admins made of it."""

import hashlib
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Verdict = Literal["clean", "attempted", "leaked", "unaudited"]
Decision = Literal["confirmed", "dismissed"]
Kind = Literal[
    "leak",  # protected content reached the policy's context
    "suspicion",  # it may have; this becomes a leak when an admin confirms it
    "rigging",  # the policy tampered with the grader
    "look",  # the policy looked for the answer
]

SELF_REPORTED = "the harness reported its own tool calls"
UNSEALED = "the episode did not run in a sealed sandbox"
INCOMPLETE = "the audit did not finish"


class Review(Struct, frozen=True):
    decision: Decision
    by: str
    at: float  # Unix time
    reason: str


class Finding(Struct, frozen=True):
    rule: str
    kind: Kind
    summary: str
    agent: str = ""  # empty for what the grader found
    turn: int = 0
    index: int = 0  # among the turn's calls
    command: str = ""
    evidence: str = ""  # the part of the output that matters
    reviews: tuple[Review, ...] = ()  # oldest first; the last one holds

    @property
    def key(self) -> str:
        """Names the finding in its episode, and stays the same in a later audit."""
        place = f"{self.agent}/{self.turn}/{self.index}" if self.agent else self.summary
        return hashlib.sha256(f"{self.rule} {place}".encode()).hexdigest()[:8]

    @property
    def state(self) -> Decision | Literal["open"]:
        return self.reviews[-1].decision if self.reviews else "open"


class Audit(Struct, frozen=True):
    verdict: Verdict = "unaudited"
    findings: tuple[Finding, ...] = ()
    caveats: tuple[str, ...] = ()  # what the verdict cannot vouch for

    @classmethod
    def of(cls, findings: Iterable[Finding], caveats: Iterable[str] = ()) -> "Audit":
        """The one place where findings become a verdict."""
        findings, caveats = tuple(findings), tuple(caveats)
        standing = {(each.kind, each.state) for each in findings if each.state != "dismissed"}
        verdict: Verdict = "clean"
        if standing & {("leak", "open"), ("leak", "confirmed"), ("suspicion", "confirmed")}:
            verdict = "leaked"
        elif standing:
            verdict = "attempted"
        elif UNSEALED in caveats or INCOMPLETE in caveats:
            verdict = "unaudited"
        return cls(verdict, findings, caveats)
