"""What a backend must do to be a provider."""

import re
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import ClassVar

from storeproof.observe.guard.journal import ServerObjects
from storeproof.observe.locations import Location
from storeproof.providers.locks import Locks

PREFIX = "storeproof_"
"""Starts every namespace's name. It is no proof of ownership: the mark is."""
_SQLITE_PROGRAMMING_ERRORS = ("no such ", "syntax error", "has no column named")


@dataclass(frozen=True)
class Settings:
    """One provider's configuration, and the value of its variable."""

    name: str
    variable: str | None = None
    value: str = field(default="", repr=False)
    product: str | None = None
    async_driver: str | None = None
    disposable: bool = False
    driver: str | None = None
    dedicated: bool = False
    read_committed_snapshot: bool | None = None
    grants: tuple[str, ...] = ()


@dataclass(frozen=True)
class Address:
    host: str | None = None
    port: int | None = None
    database: str | None = None
    user: str | None = None
    passwords: tuple[str, ...] = field(default=(), repr=False)
    """Redacted from every report."""


@dataclass(frozen=True)
class Leftover:
    """What a killed run's namespace holds, in words for `storeproof clean`."""

    removable: list[str]
    kept: list[str] = field(default_factory=list)
    """What may be someone else's, so that `drop` leaves it."""


class Provider(ABC):
    """A backend that can give each worker a private *namespace*: a database, a key prefix.

    The constructor reads `settings.value` and does no I/O. A namespace's name has at most 30
    lower-case letters, digits and underscores.
    """

    sql: ClassVar[bool] = False
    """Whether `providers = SQL` includes it."""
    has_storage: ClassVar[bool] = True
    """False where a store keeps everything in `db.shared` or `db.path`: nothing is built there."""
    in_process: ClassVar[bool] = False
    """Whether stores live in this process's memory, so that all handles must be one object."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @classmethod
    def starts_server(cls, settings: Settings) -> bool:
        """Whether the value asks for a throwaway server instead of naming one."""
        return False

    @classmethod
    def serve(cls, settings: Settings) -> AbstractContextManager[str]:
        """Runs that throwaway server, and gives its connection string."""
        return nullcontext(settings.value)

    @classmethod
    def check_driver(cls, settings: Settings) -> None:
        """Imports the packages that it needs, and raises if one is absent."""
        return None

    def note(self) -> str | None:
        """A line to show at the start of a run, such as how the value was understood."""
        return None

    def address(self) -> Address:
        return Address()

    @abstractmethod
    def identify(self) -> str:
        """Asks the server for its product and version, and raises if it is the wrong product."""

    @abstractmethod
    def create(self, namespace: str) -> None:
        """Makes the namespace, marks it as ours, and holds it as in use until `drop`."""

    @abstractmethod
    def dsn(self, namespace: str) -> str:
        """What a store needs to reach the namespace: `db.dsn`."""

    @abstractmethod
    def wipe(self, namespace: str) -> None:
        """Removes everything in the namespace but the mark, whoever is still connected to it."""

    @abstractmethod
    def drop(self, namespace: str) -> bool | None:
        """Removes the namespace, if it has our mark. False says that it was left."""

    def drop_for_worker(self, namespace: str) -> None:
        """Removes the namespace of a worker that died during this very run."""
        self.drop(namespace)

    def leftovers(self) -> list[str]:
        """The namespaces that have our mark and that no run is using."""
        return []

    def describe(self, namespace: str) -> Leftover:
        return Leftover([namespace])

    def digest(self, namespace: str) -> object | None:
        """A value that changes when the namespace's content does.

        A provider that defines it makes a cell that never changes anything `unproven`.
        """
        return None

    def write_sample(self, namespace: str) -> None:
        """Stores anything at all there, so that `storeproof providers --verify` can check more."""
        return None

    def owns(self, namespace: str, location: Location) -> bool:
        """Whether a SQL connection to that database reaches the namespace."""
        database, dsn = location.database, self.dsn(namespace) if self.has_storage else ""
        if location.family == "sqlite":
            return bool(database) and (namespace in database or database in dsn)
        return bool(database) and database in (namespace, *re.split(r"[/?=;&\s]", dsn))

    def server_objects(self) -> ServerObjects | None:
        """The databases and roles on the server. The guard protects those from before the run."""
        return None

    def locks(self, namespace: str) -> Locks:
        """What `interleave` asks about waits. By default it guesses them from time."""
        return Locks()

    def is_lost(self, error: BaseException) -> bool:
        """Whether the error means that the connection failed, whatever the test was checking."""
        return isinstance(error, ConnectionError)

    def is_programming_error(self, error: BaseException) -> bool:
        """Whether a driver's error means a mistake in the SQL, such as a misspelt column."""
        # A store on any provider may keep a SQLite file, and its driver gives these no code.
        is_sqlite = type(error).__module__ == "sqlite3"
        return any(base.__name__ == "ProgrammingError" for base in type(error).__mro__) or (
            is_sqlite and any(words in str(error) for words in _SQLITE_PROGRAMMING_ERRORS)
        )
