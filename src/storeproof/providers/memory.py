"""The providers whose storage is the test's own `db.shared` or `db.path`."""

import platform
from collections.abc import Callable

from storeproof.problems import StoreproofError
from storeproof.providers.base import Provider
from storeproof.providers.namespace import Namespace


class _NoSchemaNamespace(Namespace):
    def build(self, populate: Callable[[], None]) -> None:
        """Skips the schema, so that one enrolment can name both `memory` and SQL providers."""


class Memory(Provider):
    def identify(self) -> str:
        return f"Python {platform.python_version()}"

    def create(self, namespace: str) -> None:
        """Nothing outlives a test here, so there is nothing to make, wipe or drop."""

    wipe = drop = create

    def dsn(self, namespace: str) -> str:
        raise StoreproofError(
            "not-sql",
            f"db.dsn was asked of {self.settings.name}, which has no server.",
            "Use `providers = SQL`, or build the store from db.path or db.shared.",
        )

    def open(self, namespace: str) -> Namespace:
        return _NoSchemaNamespace(self, namespace)


class Files(Memory):
    def identify(self) -> str:
        return f"{platform.system()} file system"
