"""The shipped credential stores, enrolled."""

from typing import Any

from storeproof import SQL, Database
from storeproof.suites.credentials.memory import MemoryCredentialStore
from storeproof.suites.credentials.sql import SqlCredentialStore, credentials, metadata
from storeproof.suites.credentials.suite import CredentialSuite
from storeproof.suites.kit.raw import dump_tables, overwrite_value


class TestMemoryCredentials(CredentialSuite):
    providers = ["memory"]
    supports = {"cipher"}

    def create(self, db: Database, **options: Any) -> MemoryCredentialStore:
        return MemoryCredentialStore(**options)


class TestSqlCredentials(CredentialSuite):
    providers = SQL
    schema = metadata
    long_history = 130
    supports = {"cipher", "raw"}

    def create(self, db: Database, **options: Any) -> SqlCredentialStore:
        return SqlCredentialStore(db.engine, **options)

    def dump(self, db: Database) -> list[bytes]:
        return dump_tables(db.engine)

    def overwrite(self, db: Database, id: str, blob: bytes) -> None:
        overwrite_value(db.engine, credentials.c.sealed, blob, id=id)
