"""The lease store: at most one live holder per key."""

from storeproof.suites.kit.errors import Conflict
from storeproof.suites.kit.names import check_names
from storeproof.suites.leases.contract import Lease, LeaseStore
from storeproof.suites.leases.suite import LeaseSuite

__all__ = ["Conflict", "Lease", "LeaseStore", "LeaseSuite", "check_names"]
