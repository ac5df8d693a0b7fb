"""SQLite: one lock covers the whole database, and so its triggers, views and cascades."""

from storeproof.providers.catalog import Catalog
from storeproof.providers.locks import Locks


class SqliteLocks(Locks):
    def catalog(self) -> Catalog:
        return Catalog(hides_uncommitted=True, is_one_table=True)
