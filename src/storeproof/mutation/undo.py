"""Takes back what a mutant did to a database that outlives its test."""

import asyncio
import os
import sqlite3
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing, suppress
from typing import Any

from storeproof.concurrency.threads import spawn
from storeproof.mutation.safety import Changes
from storeproof.observe.dispatch import connections, own_work
from storeproof.observe.guard.access import Access
from storeproof.observe.operations import TrackedConnection
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.sql.reset import CLEAN

Sqlite = str | TrackedConnection
"""A file's path, or the connection to a database in memory."""


class Snapshot:
    """The state between two runs of a test. Storeproof resets an enrolment's database itself."""

    @own_work()
    def __init__(self, unbroken: Changes, lent: Collection[Namespace], seen: set[str]) -> None:
        """`lent` are the application's namespaces. `seen` gathers every database of the process."""
        self.has_damaged_a_file = False
        self._lent, self._seen = lent, seen
        self._copies: dict[Sqlite, sqlite3.Connection] = {}
        self.cleanup = ExitStack()
        accesses = {one for used in unbroken.used.values() for one in used if self._is_shared(one)}
        seen.update(access.location.database for access in accesses)
        files = [a.location.database for a in accesses if a.location.family == "sqlite"]
        self._older = _in_memory()
        databases: list[Sqlite] = [*filter(os.path.isfile, files), *self._older]
        for database in databases:
            copy = sqlite3.connect(":memory:", check_same_thread=False)
            self.cleanup.callback(copy.close)
            with suppress(Exception):
                _with(database, lambda source: _copy(source, copy))  # noqa: B023
                self._copies[database] = copy
        for namespace in lent:
            is_server = not namespace.url.startswith("sqlite")
            if is_server and unbroken.committed and namespace.digest() != CLEAN:
                namespace.keep()
        self._is_kept = bool(unbroken.committed)

    @own_work()
    def restore(self, changes: Changes) -> bool:
        """Takes back a mutant's changes.

        It gives False if only a new process is sure to be free of them.
        """
        is_clean = True
        for connection in changes.uncommitted:
            if connection.has_transaction():
                # A transaction that outlives the test holds other tests' work too.
                is_clean &= connection not in changes.inherited and _roll_back(connection)
        changed = {
            one for c in changes.committed for one in changes.used[c] if self._is_shared(one)
        }
        for access in changed:
            name = access.location.database
            if access.location.family != "sqlite":
                is_clean &= self._restore_on_server(access)
            elif not name:
                # Several connections may share one database in memory.
                others = [one for one in _in_memory() if one in self._copies]
                is_clean &= all(map(self._restore, others))
                is_clean &= all(c in others or c not in self._older for c in changes.committed)
            elif name in self._seen and os.path.isfile(name) and not self._restore(name):
                is_clean, self.has_damaged_a_file = False, True
        self._seen.update(access.location.database for access in changed)
        return is_clean

    def _is_shared(self, access: Access) -> bool:
        return access.namespace is None or access.namespace in self._lent

    def _restore(self, database: Sqlite) -> bool:
        with suppress(Exception):
            _with(database, lambda target: _copy(self._copies[database], target))
            return True
        return False

    def _restore_on_server(self, access: Access) -> bool:
        namespace = access.namespace
        if not isinstance(namespace, Namespace):
            return access.location.database not in self._seen
        if namespace.digest() == CLEAN:
            return True
        if self._is_kept:
            namespace.reset()
        return self._is_kept and not namespace.needs_build


def _in_memory() -> list[TrackedConnection]:
    live = [c for c in connections() if c.family == "sqlite" and not c.is_closed()]
    return [c for c in live if c.is_located and not c.locations[0].database]


def _roll_back(connection: TrackedConnection) -> bool:
    with suppress(Exception):
        if connection.family == "sqlite":
            _with(connection, sqlite3.Connection.rollback)
        elif connection.is_async:
            return False
        else:
            connection.roll_back()
        connection.forget_transaction()
        return True
    return False


def _with(database: Any, job: Callable[[sqlite3.Connection], object]) -> None:
    if isinstance(database, str):
        with closing(sqlite3.connect(database, timeout=0.2)) as connection:
            job(connection)
    elif database.is_async:
        spawn(lambda: asyncio.run(database.on_worker(lambda: job(database.sqlite)))).result(10)
    else:
        job(database.sqlite)


def _copy(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    def give_up_if_locked(status: int, *_: int) -> None:
        """Stops the backup of a locked database, which Python would retry for ever."""
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise sqlite3.OperationalError("database is locked")

    source.backup(target, progress=give_up_if_locked)
