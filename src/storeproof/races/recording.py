"""Gives each statement of a test to the call that sent it, and chooses the calls to search."""

import hashlib
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from storeproof.findings.places import Place
from storeproof.observe.callers import is_connection_set_up
from storeproof.observe.guard.access import Access
from storeproof.observe.operations import Operation
from storeproof.observe.sql.classify import names_in
from storeproof.races.direct import Stacks, entry_of
from storeproof.races.events import CallId, Wanted

REQUEST = "request"
ALWAYS_IGNORED = "django_session", "django_admin_log"
REPEATS = "repeat a call that was searched"


class Sent(NamedTuple):
    verb: str
    tables: frozenset[str]
    writes: bool
    place: Place | None
    access: Access


@dataclass
class Call:
    id: CallId
    latest: Access | None
    """The database that was last used before it."""
    frame: FrameType | None = None
    """It is held, so that no later call's frame is taken for it."""
    sent: list[Sent] = field(default_factory=list)


class Recording:
    """The calls of one run of one test."""

    def __init__(self, stacks: Stacks) -> None:
        self.calls: list[Call] = []
        self.latest: Access | None = None
        self._stacks = stacks
        self._numbers: Counter[str] = Counter()
        self._request: Call | None = None
        self._thread = threading.current_thread()

    @contextmanager
    def request(self) -> Iterator[None]:
        self._request = self._begin(REQUEST)
        try:
            yield
        finally:
            self._request = None

    def note(self, operation: Operation, access: Access) -> None:
        if is_connection_set_up():
            return
        if call := self._request or self._direct_call():
            tables = tables_in(operation.sql, operation.connection.family)
            writes = operation.statement.effect == "write"
            sent = Sent(operation.statement.verb, tables, writes, self._stacks.place(), access)
            call.sent.append(sent)

    def _direct_call(self) -> Call | None:
        frame = self._stacks.call() if threading.current_thread() is self._thread else None
        if frame is None:
            return None
        same = (call for call in reversed(self.calls) if call.frame is frame)
        return next(same, None) or self._begin(entry_of(frame), frame)

    def _begin(self, entry: str, frame: FrameType | None = None) -> Call:
        self.calls.append(Call(CallId(entry, self._numbers[entry]), self.latest, frame))
        self._numbers[entry] += 1
        return self.calls[-1]


class Chooser:
    """Chooses the first call with each set of statements, in whichever process of the run."""

    def __init__(
        self,
        folder: Path,
        ignored: Sequence[str],
        files: list[str] | None,
        database_of: Callable[[Access], int | str],
    ) -> None:
        """`database_of` names a database in which a search may work, and gives a blank if none."""
        self._folder = folder
        self._ignored = [pattern.casefold() for pattern in (*ALWAYS_IGNORED, *ignored)]
        self._files = files
        self._database_of = database_of
        folder.mkdir(exist_ok=True)

    def counted(self, tables: Iterable[str]) -> set[str]:
        """Leaves out the tables that the project ignores."""
        return {t for t in tables if not any(fnmatchcase(t, one) for one in self._ignored)}

    def choose(self, call: Call) -> Wanted | str:
        """Gives the call to search, or else why not, as in "3 calls only read"."""
        written = self.counted(table for one in call.sent if one.writes for table in one.tables)
        steps = [one for one in call.sent if one.tables & written]
        files = {one.place.file for one in steps if one.place}
        databases = {self._database_of(one.access) for one in steps if one.writes}
        if not written:
            return "only read"
        if len(steps) < 2:
            return "send one statement to the tables that they write"
        if not files:
            return "write only from a library's code"
        if self._files is not None and files.isdisjoint(self._files):
            return "are in files that have not changed"
        if len(databases) > 1 or "" in databases:
            return "write to several databases, or to one that Storeproof cannot restore"
        statements = sorted({ascii((one.verb, sorted(one.tables), one.place)) for one in steps})
        [database] = databases
        is_latest = call.latest is not None and self._database_of(call.latest) == database
        return Wanted(call.id, database, is_latest) if self._is_first(statements) else REPEATS

    def _is_first(self, statements: list[str]) -> bool:
        name = hashlib.sha256("".join(statements).encode()).hexdigest()
        try:
            os.close(os.open(self._folder / name, os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            return False
        return True


@lru_cache(4096)
def tables_in(sql: str, family: str) -> frozenset[str]:
    return names_in(sql, family)[1]
