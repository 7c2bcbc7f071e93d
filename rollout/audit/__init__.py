"""Tells an episode that found the answer from one that looked, and both from ordinary work."""

from msgspec import structs

from rollout.audit.auditor import Auditor
from rollout.audit.second import with_second_opinion
from rollout.records.audit import Audit
from rollout.records.episode import Grade
from rollout.records.log import Log
from rollout.records.options.audit import AuditOptions
from rollout.records.settings.audit import AuditSettings

__all__ = ["Auditor", "final_audit", "penalised"]


async def final_audit(
    auditor: Auditor, log: Log, earned: Grade, options: AuditOptions, settings: AuditSettings
) -> tuple[Grade, Audit]:
    """The audit of an episode that has ended, and its grade after any penalty."""
    audit = await with_second_opinion(auditor.audit(log, earned), auditor.task, log, settings)
    return structs.replace(earned, reward=penalised(earned.reward, audit, options)), audit


def penalised(reward: float | None, audit: Audit, options: AuditOptions) -> float | None:
    """Rigging scores the minimum, and looking costs what the run says."""
    if reward is None:
        return None
    kinds = {finding.kind for finding in audit.findings}
    if "rigging" in kinds:
        return min(reward, 0) - options.look_penalty
    return reward - options.look_penalty if kinds else reward
