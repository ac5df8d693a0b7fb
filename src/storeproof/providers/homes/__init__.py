"""Where a namespace lives on a server: a database, a schema, a user, or in place."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import URL

from storeproof import realtime
from storeproof.providers.session import Session

MARK = "Made by Storeproof for one test run: "
"""Followed by the namespace's name, so that a copy or a renamed namespace is not marked."""

MARK_OBJECT = "storeproof_mark"
"""A routine, where the server has no comment to put the mark in: reflection does not list it."""


def persist(action: Callable[[], object], is_busy: Callable[[Exception], bool]) -> None:
    """Tries again for a while, since a connection that was told to end takes time to go."""
    deadline = realtime.perf_counter() + 20
    while True:
        try:
            action()
            return
        except Exception as error:
            if not is_busy(error) or realtime.perf_counter() > deadline:
                raise
        realtime.sleep(0.1)


class Home(ABC):
    """One way to keep namespaces apart. Each method's `admin` is a session on the given login."""

    def __init__(self, base: URL, connect: Callable[[URL], Session]) -> None:
        self.base = base
        self.connect = connect

    @abstractmethod
    def url(self, namespace: str) -> URL: ...

    @abstractmethod
    def make(self, admin: Session, namespace: str) -> None:
        """Creates and marks it. If that fails, it leaves nothing and has changed nothing."""

    @abstractmethod
    def marked(self, admin: Session) -> list[str]:
        """The namespaces that bear our mark and that this login could remove."""

    @abstractmethod
    def has_visitors(self, admin: Session, namespace: str) -> bool: ...

    @abstractmethod
    def remove(self, admin: Session, namespace: str) -> None:
        """Ends its connections first."""

    def wipe(self, admin: Session, namespace: str) -> None:
        self.remove(admin, namespace)
        self.make(admin, namespace)

    @contextmanager
    def _removed_on_failure(self, admin: Session, namespace: str) -> Iterator[None]:
        """For what follows CREATE: without its mark, `clean` would never remove it."""
        try:
            yield
        except BaseException:
            with suppress(Exception):
                self.remove(admin, namespace)
            raise


class InPlace(Home):
    """The database that the connection string names, which `disposable` hands over to us."""

    @abstractmethod
    def contents(self, admin: Session) -> list[str]:
        """What it holds, apart from the mark."""

    @abstractmethod
    def key(self, admin: Session) -> str:
        """Names its lock: the same for every login and spelling that reaches this database."""
