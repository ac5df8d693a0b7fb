"""The shipped audit stores, enrolled."""

from storeproof import SQL, Database
from storeproof.suites.audit.memory import MemoryAuditStore
from storeproof.suites.audit.sql import SqlAuditStore, metadata
from storeproof.suites.audit.suite import AuditSuite


class TestMemoryAudit(AuditSuite):
    providers = ["memory"]

    def create(self, db: Database) -> MemoryAuditStore:
        return MemoryAuditStore()


class TestSqlAudit(AuditSuite):
    providers = SQL
    schema = metadata
    long_history = 130

    def create(self, db: Database) -> SqlAuditStore:
        return SqlAuditStore(db.engine)
