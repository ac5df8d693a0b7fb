"""The shipped lease stores, enrolled."""

from storeproof import SQL, Database
from storeproof.suites.kit.clock import Now
from storeproof.suites.leases.files import FileLeaseStore
from storeproof.suites.leases.memory import MemoryLeaseStore
from storeproof.suites.leases.sql import SqlLeaseStore, metadata
from storeproof.suites.leases.suite import LeaseSuite


class TestMemoryLeases(LeaseSuite):
    providers = ["memory"]

    def create(self, db: Database, clock: Now) -> MemoryLeaseStore:
        return MemoryLeaseStore(clock)


class TestFileLeases(LeaseSuite):
    providers = ["files"]
    long_history = 130

    def create(self, db: Database, clock: Now) -> FileLeaseStore:
        return FileLeaseStore(db.path, clock)


class TestSqlLeases(LeaseSuite):
    providers = SQL
    schema = metadata
    long_history = 130

    def create(self, db: Database, clock: Now) -> SqlLeaseStore:
        return SqlLeaseStore(db.engine, clock)
