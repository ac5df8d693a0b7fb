"""The approval store's suite."""

from storeproof.suites.approvals.clauses.consumption import Consumption
from storeproof.suites.approvals.clauses.decisions import Decisions
from storeproof.suites.approvals.clauses.model import Model
from storeproof.suites.approvals.clauses.races import Races
from storeproof.suites.approvals.contract import ApprovalStore
from storeproof.suites.kit.clauses.base import ClockedSuite
from storeproof.suites.kit.clauses.long_histories import LongHistories


class ApprovalSuite(
    Decisions, Consumption, Races, Model, LongHistories, ClockedSuite[ApprovalStore]
):
    """Enrol with `create(self, db, **options)`: always `clock`, and sometimes `max_ttl`."""
