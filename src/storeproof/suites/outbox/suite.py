"""The outbox's suite."""

from storeproof.suites.kit.clauses.base import ClockedSuite
from storeproof.suites.kit.clauses.long_histories import LongHistories
from storeproof.suites.kit.clauses.races import Contests
from storeproof.suites.outbox.clauses.claims import Claims
from storeproof.suites.outbox.clauses.entries import Entries
from storeproof.suites.outbox.clauses.model import Model
from storeproof.suites.outbox.clauses.races import Races, Steps
from storeproof.suites.outbox.contract import Outbox


class OutboxSuite(
    Entries, Claims, Races, Steps, Model, Contests, LongHistories, ClockedSuite[Outbox]
):
    """Enrol with `create(self, db, clock)`."""
