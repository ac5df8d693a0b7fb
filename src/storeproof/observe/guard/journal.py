"""What the processes of a run tell each other. It never holds a password."""

import os
import shutil
import tempfile
import threading
from collections import defaultdict
from json import dumps, loads
from typing import Any, Generic, TypeVar

import msgspec

from storeproof.observe.guard.file_steps import MadeFiles
from storeproof.observe.guard.shared_files import Lines
from storeproof.observe.locations import Location
from storeproof.observe.sql.reach import ServerObject
from storeproof.problems import Problem

T = TypeVar("T")


class ServerObjects(msgspec.Struct, frozen=True):
    """The names on a server. Those that the login may not list are None."""

    databases: list[str]
    roles: list[str] | None = None


class Server(msgspec.Struct, frozen=True):
    """A provider's server."""

    location: Location
    before_run: ServerObjects | None = None
    is_dedicated: bool = False
    own_name: str = ""
    """What it calls itself. ODBC gives that in place of the host that was typed."""


class _Entry(msgspec.Struct, tag=True, frozen=True):
    pass


class Configured(_Entry, frozen=True):
    """The settings of one pytest process, for its children."""

    parent: str
    allowed: list[Location]
    advice: str
    root: str


class Lent(_Entry, frozen=True):
    """A namespace of one pytest process. In its children this stands for the namespace."""

    parent: str
    name: str
    server: Server | None

    def owns(self, location: Location) -> bool:
        database = location.database
        if location.family == "sqlite":
            return self.name in database
        if database.casefold() == self.name:
            return True
        # A disposable database has a name of the user's.
        ours = self.server.location if self.server else Location("")
        is_there = location.is_on_server_of(ours)
        return is_there and bool(database) and database.casefold() == ours.database.casefold()

    def __hash__(self) -> int:
        return hash(self.name)


class Created(_Entry, frozen=True):
    location: Location
    objects: list[ServerObject]
    is_dropped: bool = False


class Unwatched(_Entry, frozen=True):
    """A time in which the run may have created files unseen. A later entry gives its end."""

    start: float
    end: float | None = None


class UsedScratch(_Entry, frozen=True):
    path: str


class Listening(_Entry, frozen=True):
    port: int


class Refused(_Entry, frozen=True):
    """A refusal: a child's, or in a run's journal one that no test could be failed for."""

    problem: Problem


class Remark(_Entry, frozen=True):
    """Something that the report must say once, whichever processes came across it."""

    text: str


class Used(_Entry, frozen=True):
    """A statement of a child, as evidence."""

    namespace: str
    location: Location
    driver: str
    uses_tables: bool
    file: str
    function: str
    line: int


class Stopped(_Entry, frozen=True):
    """A child's step that confinement forbids."""

    step: str


RunEntry = Configured | Lent | Created | Unwatched | UsedScratch | Listening | Refused | Remark
Report = Refused | Used | Stopped


class Entries(Generic[T]):
    """A shared file of entries. The standard `json` keeps the surrogates of a file's name."""

    def __init__(self, path: str, shape: Any) -> None:
        self._lines = Lines(path)
        self._shape = shape

    @property
    def is_empty(self) -> bool:
        return not self._lines.size

    def append(self, entry: T) -> None:
        self._lines.append(dumps(msgspec.to_builtins(entry)).encode())

    def news(self) -> list[T]:
        return [msgspec.convert(loads(line), self._shape) for line in self._lines.news()]


class Journal:
    """One run's folder. A run is one pytest with its workers, or one `storeproof` command."""

    def __init__(self, folder: str) -> None:
        """Once the run has ended and its folder is gone, nothing counts as the run's own."""
        self.folder = folder
        self.made = MadeFiles(folder)
        self._file = Entries[RunEntry](os.path.join(folder, "entries"), RunEntry)
        self._entries: dict[type, list[Any]] = defaultdict(list)
        self._reading = threading.RLock()

    @classmethod
    def new(cls) -> "Journal":
        return cls(tempfile.mkdtemp(prefix="storeproof-journal-"))

    def append(self, entry: RunEntry) -> None:
        self._file.append(entry)

    def read(self, kind: type[T]) -> list[T]:
        """Every entry of that kind so far, from any process, oldest first."""
        with self._reading:
            for entry in self._file.news():
                self._entries[type(entry)].append(entry)
        return self._entries[kind]

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
