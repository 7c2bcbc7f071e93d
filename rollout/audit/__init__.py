"""Tells an episode that found the answer from one that looked, and both from ordinary work."""

from rollout.audit.auditor import Auditor
from rollout.records.audit import Audit
from rollout.records.options.audit import AuditOptions

__all__ = ["Auditor", "penalised"]


def penalised(reward: float | None, audit: Audit, options: AuditOptions) -> float | None:
    """Rigging scores the minimum, and looking costs what the run says."""
    if reward is None:
        return None
    kinds = {finding.kind for finding in audit.findings}
    if "rigging" in kinds:
        return min(reward, 0) - options.look_penalty
    return reward - options.look_penalty if kinds else reward
