"""The shipped continuation stores, enrolled."""

from typing import Any

from storeproof import SQL, Database
from storeproof.suites.continuations.memory import MemoryContinuationStore
from storeproof.suites.continuations.sql import SqlContinuationStore, continuations, metadata
from storeproof.suites.continuations.suite import ContinuationSuite
from storeproof.suites.kit.raw import dump_tables, overwrite_value


class TestMemoryContinuations(ContinuationSuite):
    providers = ["memory"]
    supports = {"cipher"}

    def create(self, db: Database, **options: Any) -> MemoryContinuationStore:
        return MemoryContinuationStore(**options)


class TestSqlContinuations(ContinuationSuite):
    providers = SQL
    schema = metadata
    long_history = 130
    supports = {"cipher", "raw"}

    def create(self, db: Database, **options: Any) -> SqlContinuationStore:
        return SqlContinuationStore(db.engine, **options)

    def dump(self, db: Database) -> list[bytes]:
        return dump_tables(db.engine)

    def overwrite(self, db: Database, id: str, blob: bytes) -> None:
        overwrite_value(db.engine, continuations.c.sealed, blob, id=id)
