"""The shipped fences, enrolled."""

from storeproof import SQL, Database
from storeproof.suites.fencing.files import FileFence
from storeproof.suites.fencing.memory import MemoryFence
from storeproof.suites.fencing.sql import SqlFence, metadata
from storeproof.suites.fencing.suite import FenceSuite
from storeproof.suites.kit.clock import Now
from storeproof.suites.leases.files import FileLeaseStore
from storeproof.suites.leases.memory import MemoryLeaseStore
from storeproof.suites.leases.sql import SqlLeaseStore
from storeproof.suites.workflow_state.files import FileCheckpointStore
from storeproof.suites.workflow_state.memory import MemoryCheckpointStore
from storeproof.suites.workflow_state.sql import SqlCheckpointStore


class TestMemoryFence(FenceSuite):
    providers = ["memory"]

    def create(self, db: Database, clock: Now) -> MemoryFence:
        return MemoryFence(self.create_leases(db, clock), self.create_checkpoints(db, clock))

    def create_leases(self, db: Database, clock: Now) -> MemoryLeaseStore:
        leases: MemoryLeaseStore = db.shared.setdefault("leases", MemoryLeaseStore(clock))
        return leases

    def create_checkpoints(self, db: Database, clock: Now) -> MemoryCheckpointStore:
        store: MemoryCheckpointStore = db.shared.setdefault("checkpoints", MemoryCheckpointStore())
        return store


class TestFileFence(FenceSuite):
    providers = ["files"]
    long_history = 130

    def create(self, db: Database, clock: Now) -> FileFence:
        return FileFence(db.path, clock)

    def create_leases(self, db: Database, clock: Now) -> FileLeaseStore:
        return FileLeaseStore(db.path, clock)

    def create_checkpoints(self, db: Database, clock: Now) -> FileCheckpointStore:
        return FileCheckpointStore(db.path)


class TestSqlFence(FenceSuite):
    providers = SQL
    schema = metadata
    long_history = 130

    def create(self, db: Database, clock: Now) -> SqlFence:
        return SqlFence(db.engine, clock)

    def create_leases(self, db: Database, clock: Now) -> SqlLeaseStore:
        return SqlLeaseStore(db.engine, clock)

    def create_checkpoints(self, db: Database, clock: Now) -> SqlCheckpointStore:
        return SqlCheckpointStore(db.engine)
