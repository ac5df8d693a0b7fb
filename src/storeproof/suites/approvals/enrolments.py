"""The shipped approval stores, enrolled."""

from typing import Any

from storeproof import SQL, Database
from storeproof.suites.approvals.memory import MemoryApprovalStore
from storeproof.suites.approvals.sql import SqlApprovalStore, metadata
from storeproof.suites.approvals.suite import ApprovalSuite


class TestMemoryApprovals(ApprovalSuite):
    providers = ["memory"]

    def create(self, db: Database, **options: Any) -> MemoryApprovalStore:
        return MemoryApprovalStore(**options)


class TestSqlApprovals(ApprovalSuite):
    providers = SQL
    schema = metadata
    long_history = 130

    def create(self, db: Database, **options: Any) -> SqlApprovalStore:
        return SqlApprovalStore(db.engine, **options)
