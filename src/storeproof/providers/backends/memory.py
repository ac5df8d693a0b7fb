"""The providers whose storage is the test's own `db.shared` or `db.path`."""

import platform

from storeproof.problems import StoreproofError
from storeproof.providers.api.base import Provider


class Memory(Provider):
    has_storage = False
    in_process = True

    def identify(self) -> str:
        return f"Python {platform.python_version()}"

    def create(self, namespace: str) -> None:
        """Does nothing, since nothing outlives a test here."""

    wipe = drop = create

    def dsn(self, namespace: str) -> str:
        raise StoreproofError(
            "not-sql",
            f"db.dsn was asked of {self.settings.name}, which has no server.",
            "Use `providers = SQL`, or build the store from db.path or db.shared.",
        )


class Files(Memory):
    in_process = False

    def identify(self) -> str:
        return f"{platform.system()} file system"
