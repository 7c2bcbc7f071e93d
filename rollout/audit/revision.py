"""Changing a stored verdict: by an admin's review, or by a new audit under today's rules."""

import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import get_args

from msgspec import structs

from rollout.audit.auditor import Auditor
from rollout.audit.second import MODEL_RULE, with_second_opinion
from rollout.records.audit import INCOMPLETE, Audit, Decision, EpisodeAudit, Review
from rollout.records.errors import InvalidInput, NotFound
from rollout.records.settings.audit import AuditSettings
from rollout.store import audits
from rollout.store.database import Database
from rollout.store.journal import read_log
from rollout.store.runs import Run

MAX_REASON = 2000


async def review(
    database: Database, episode_id: int, key: str, decision: str, *, by: str, reason: str
) -> EpisodeAudit:
    if not (decided := next((each for each in get_args(Decision) if each == decision), None)):
        raise InvalidInput("the decision must be 'confirmed' or 'dismissed'")
    if not 0 < len(reason.strip()) <= MAX_REASON:
        raise InvalidInput(f"a review needs a reason, of at most {MAX_REASON} characters")
    record = Review(decided, by[:200], time.time(), reason.strip())

    def add_review(audit: Audit) -> Audit:
        findings = {each.key: each for each in audit.findings}
        if not (finding := findings.get(key)):
            raise NotFound(f"episode {episode_id} has no finding '{key}'")
        if record not in finding.reviews:  # the transaction may be repeated
            findings[key] = structs.replace(finding, reviews=(*finding.reviews, record))
        return Audit.of(findings.values(), audit.caveats)

    return await database.transact(audits.revise, episode_id, add_review)


async def repeat(
    database: Database, run: Run, settings: AuditSettings
) -> AsyncIterator[EpisodeAudit]:
    """Audit the run's ended episodes again, and yield those whose audit changed."""
    async for episode in audits.of_run(database, run):
        if episode.attempt_id is None:
            continue
        old, grade = episode.outcome.audit, episode.outcome.grade
        log = await database.transact(read_log, episode.attempt_id)
        if not log.turns:
            continue
        task = await database.transact(audits.task_of, episode.group_id)
        caveats = [each for each in old.caveats if each != INCOMPLETE]
        auditor = Auditor(task, episode.seal, caveats=caveats)
        new = await asyncio.to_thread(auditor.audit, log, grade)
        new = await with_second_opinion(new, task, log, settings)
        if merged(new, old) != old:
            yield await database.transact(audits.revise, episode.id, partial(merged, new))


def merged(new: Audit, old: Audit) -> Audit:
    """The new findings with their old reviews, and whatever a person or a model had said."""
    findings = {each.key: each for each in new.findings}
    for each in old.findings:
        if each.reviews or each.rule == MODEL_RULE:
            findings[each.key] = structs.replace(findings.get(each.key, each), reviews=each.reviews)
    return Audit.of(findings.values(), new.caveats)
