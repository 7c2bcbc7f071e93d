"""What every episode of a worker shares."""

from dataclasses import dataclass, field

from rollout.agents.roster import Roster
from rollout.extensions import Extensions
from rollout.gateway.outside import OutsideSessions
from rollout.grading.kit import Kit
from rollout.records.settings.audit import AuditSettings
from rollout.runtime.meter import Meter
from rollout.store.database import Database
from rollout.store.journal import LogWriter
from rollout.tokens.policy import Policy
from sandboxes.pool import Pool


@dataclass(frozen=True, slots=True)
class Services:
    meter: Meter = field(default_factory=Meter, kw_only=True)
    auditing: AuditSettings = field(default_factory=AuditSettings, kw_only=True)
    database: Database
    log_writer: LogWriter
    policy: Policy
    sandboxes: Pool
    grading: Kit
    extensions: Extensions
    roster: Roster
    outside: OutsideSessions
