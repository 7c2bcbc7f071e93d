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
Place = tuple[str, int, int]  # of a call: its agent, turn and index

SELF_REPORTED = "the harness reported its own tool calls"
UNSEALED = "the episode did not run in a sealed sandbox"
INCOMPLETE = "the audit did not finish"


class Review(Struct, frozen=True):
    decision: Decision
    by: str
    at: float  # Unix time
    reason: str


class Finding(Struct, frozen=True):
    key: str  # names it in its episode, and stays the same in a later audit
    rule: str
    kind: Kind
    summary: str
    agent: str = ""  # empty for what the grader found
    turn: int = 0
    index: int = 0  # among the turn's calls
    command: str = ""
    evidence: str = ""  # the part of the output that matters
    reviews: tuple[Review, ...] = ()  # oldest first; the last one holds

    @classmethod
    def new(
        cls,
        rule: str,
        kind: Kind,
        summary: str,
        place: Place | None = None,
        command: str = "",
        evidence: str = "",
    ) -> "Finding":
        key = hashlib.sha256(repr((rule, place or summary)).encode()).hexdigest()[:8]
        return cls(key, rule, kind, summary, *(place or ("", 0, 0)), command, evidence)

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


class EpisodeAudit(Struct, frozen=True):
    """Mirrors `rollout.v1.EpisodeAudit`, field for field."""

    episode_id: str
    task_id: str
    verdict: Verdict
    reward: float | None = None
    findings: tuple[Finding, ...] = ()
    caveats: tuple[str, ...] = ()
    waived: tuple[str, ...] = ()
    proved: tuple[str, ...] = ()
