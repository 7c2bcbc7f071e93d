"""What every episode of a worker shares."""

from dataclasses import dataclass

from rollout.agents.roster import Roster
from rollout.extensions import Extensions
from rollout.grading.kit import Kit
from rollout.store.database import Database
from rollout.store.journal import LogWriter
from rollout.tokens.policy import Policy
from sandboxes.pool import Pool


@dataclass(frozen=True, slots=True)
class Services:
    database: Database
    log_writer: LogWriter
    policy: Policy
    sandboxes: Pool
    grading: Kit
    extensions: Extensions
    roster: Roster
