"""The shipped suspension stores, enrolled."""

from typing import Any

from storeproof import SQL, Database
from storeproof.suites.kit.raw import dump_tables, overwrite_value
from storeproof.suites.suspensions.memory import MemorySuspensionStore
from storeproof.suites.suspensions.sql import SqlSuspensionStore, metadata, suspensions
from storeproof.suites.suspensions.suite import SuspensionSuite


class TestMemorySuspensions(SuspensionSuite):
    providers = ["memory"]
    supports = {"cipher"}

    def create(self, db: Database, **options: Any) -> MemorySuspensionStore:
        return MemorySuspensionStore(**options)


class TestSqlSuspensions(SuspensionSuite):
    providers = SQL
    schema = metadata
    long_history = 130
    supports = {"cipher", "raw"}

    def create(self, db: Database, **options: Any) -> SqlSuspensionStore:
        return SqlSuspensionStore(db.engine, **options)

    def dump(self, db: Database) -> list[bytes]:
        return dump_tables(db.engine)

    def overwrite(self, db: Database, id: str, blob: bytes) -> None:
        overwrite_value(db.engine, suspensions.c.sealed, blob, id=id)
