"""The lease store's suite."""

from storeproof.suites.kit.clauses.base import ClockedSuite
from storeproof.suites.kit.clauses.long_histories import LongHistories
from storeproof.suites.leases.clauses.calls import Calls
from storeproof.suites.leases.clauses.crashes import Crashes
from storeproof.suites.leases.clauses.model import Model
from storeproof.suites.leases.clauses.orders import Orders
from storeproof.suites.leases.clauses.races import Races
from storeproof.suites.leases.contract import LeaseStore


class LeaseSuite(Calls, Races, Orders, Crashes, Model, LongHistories, ClockedSuite[LeaseStore]):
    """Enrol with `create(self, db, clock)`."""

    capabilities = {
        "interleave": "takes steps, whose order can be chosen",
        "crash": "takes steps, at which a caller can be killed",
    }
    sql_capabilities = ("interleave", "crash")
