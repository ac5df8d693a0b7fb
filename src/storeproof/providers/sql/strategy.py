"""Where a namespace lives on a server: a database, a user, or in place."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar

from sqlalchemy import URL

from storeproof.concurrency.threads import poll_while
from storeproof.problems import ProviderError
from storeproof.providers.api.base import Settings
from storeproof.providers.sql.admin import AdminConnection

MARK = "Made by Storeproof for one test run: "
"""Followed by the namespace's name, so that a copy or a renamed namespace is not marked."""

MARK_OBJECT = "storeproof_mark"
"""A routine, where the server has no comment to put the mark in: reflection does not list it."""


def retry_while_busy(action: Callable[[], object], is_busy: Callable[[Exception], bool]) -> None:
    """Tries again for a while, since a connection that was told to end takes time to go."""

    def busy_error() -> Exception | None:
        try:
            action()
        except Exception as error:
            if not is_busy(error):
                raise
            return error
        return None

    if error := poll_while(busy_error, seconds=20, max_pause=0.1):
        raise error


class NamespaceStrategy(ABC):
    """One way to keep namespaces apart. Each method's `admin` is a session on the given login."""

    kind: ClassVar[str] = "database"
    ask_name: ClassVar[str]
    """The query that gives the name of what a session is in."""

    def __init__(
        self, base: URL, connect: Callable[[URL], AdminConnection], settings: Settings
    ) -> None:
        self.settings = settings
        self.base = base
        self.connect = connect

    @abstractmethod
    def url(self, namespace: str) -> URL: ...

    def name(self, namespace: str) -> str:
        """What the server calls it. Blank if the connection string leaves that to the server."""
        return self.url(namespace).database or ""

    def enter(self, namespace: str) -> AdminConnection:
        """Connects, and asks the server where: a proxy or a login's settings can lead elsewhere."""
        inside = self.connect(self.url(namespace))
        try:
            wanted, found = self.name(namespace), str(inside.value(self.ask_name))
            if wanted and wanted.casefold() != found.casefold():
                raise ProviderError(
                    "wrong-database",
                    f"A connection to {self.kind} {wanted} arrived in {found}, so no test ran.",
                    "Connect to the server directly, and remove whatever redirects the login, "
                    "such as a proxy's fixed database or a logon trigger.",
                )
        except BaseException:
            inside.close()
            raise
        return inside

    @abstractmethod
    def make(self, admin: AdminConnection, namespace: str) -> None:
        """Creates and marks it. If that fails, it leaves nothing and has changed nothing."""

    @abstractmethod
    def marked(self, admin: AdminConnection) -> list[str]:
        """The namespaces that bear our mark and that this login could remove."""

    @abstractmethod
    def has_other_sessions(self, admin: AdminConnection, namespace: str) -> bool: ...

    @abstractmethod
    def remove(self, admin: AdminConnection, namespace: str) -> None:
        """Ends its connections first."""

    def remove_leftover(self, admin: AdminConnection, namespace: str) -> bool:
        """Removes a dead run's namespace. False if the server says that someone is using it."""
        self.remove(admin, namespace)
        return True

    def wipe(self, admin: AdminConnection, namespace: str) -> None:
        self.remove(admin, namespace)
        self.make(admin, namespace)

    @contextmanager
    def _removed_on_failure(self, admin: AdminConnection, namespace: str) -> Iterator[None]:
        """Removes the namespace if the steps after CREATE fail.

        Without its mark, `clean` would never remove it.
        """
        try:
            yield
        except BaseException:
            with suppress(Exception):
                self.remove(admin, namespace)
            raise


class DisposableStrategy(NamespaceStrategy):
    """The database that the connection string names, which `disposable` hands over to us."""

    @abstractmethod
    def contents(self, admin: AdminConnection) -> list[str]:
        """What it holds, apart from the mark."""

    @abstractmethod
    def key(self, admin: AdminConnection) -> str:
        """Names its lock: the same for every login and spelling that reaches this database."""

    @abstractmethod
    def unmark(self, admin: AdminConnection) -> None:
        """Removes the mark, and nothing else."""

    def added(self, admin: AdminConnection, namespace: str) -> list[str]:
        """The objects that `remove` would drop."""
        return self.contents(admin)

    def is_as_built(self, admin: AdminConnection, namespace: str) -> bool:
        """Whether all that it holds, to the last row, is known to be that run's."""
        return not self.added(admin, namespace)


class FingerprintedStrategy(DisposableStrategy):
    """Keeps a hash of the built state in the mark.

    No server says when a run died, so only this can tell its tables and rows from later ones.
    """

    @abstractmethod
    def _state(self, admin: AdminConnection) -> object:
        """Every object's definition, and a checksum of every table's rows."""

    @abstractmethod
    def _read_fingerprint(self, admin: AdminConnection, namespace: str) -> str | None: ...

    @abstractmethod
    def _write_fingerprint(
        self, admin: AdminConnection, namespace: str, fingerprint: str
    ) -> None: ...

    def record_build(self, admin: AdminConnection, namespace: str) -> None:
        if fingerprint := self._fingerprint(admin):
            self._write_fingerprint(admin, namespace, fingerprint)

    def is_as_built(self, admin: AdminConnection, namespace: str) -> bool:
        if super().is_as_built(admin, namespace):
            return True
        recorded = self._read_fingerprint(admin, namespace)
        return bool(recorded) and recorded == self._fingerprint(admin)

    def _fingerprint(self, admin: AdminConnection) -> str | None:
        try:
            return hashlib.sha256(ascii(self._state(admin)).encode()).hexdigest()[:32]
        except admin.Error:  # Something cannot be read, so nothing can be shown.
            return None
