"""The audit store's suite."""

from storeproof import Suite
from storeproof.suites.audit.clauses.calls import Calls
from storeproof.suites.audit.clauses.races import Races, Steps
from storeproof.suites.audit.contract import AuditStore
from storeproof.suites.kit.clauses.long_histories import LongHistories
from storeproof.suites.kit.clauses.races import Contests


class AuditSuite(Calls, Races, Steps, Contests, LongHistories, Suite[AuditStore]):
    """Enrol with `create(self, db)`."""
