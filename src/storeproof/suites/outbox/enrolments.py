"""The shipped outboxes, enrolled."""

from storeproof import SQL, Database
from storeproof.suites.kit.clock import Now
from storeproof.suites.outbox.memory import MemoryOutbox
from storeproof.suites.outbox.sql import SqlOutbox, metadata
from storeproof.suites.outbox.suite import OutboxSuite


class TestMemoryOutbox(OutboxSuite):
    providers = ["memory"]

    def create(self, db: Database, clock: Now) -> MemoryOutbox:
        return MemoryOutbox(clock)


class TestSqlOutbox(OutboxSuite):
    providers = SQL
    schema = metadata
    long_history = 130

    def create(self, db: Database, clock: Now) -> SqlOutbox:
        return SqlOutbox(db.engine, clock)
