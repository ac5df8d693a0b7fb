"""sqlite3. SQLite has no server to ask who waits, so an operation can be tried without waiting."""

import gc
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial, wraps
from typing import Any
from weakref import WeakSet, ref

from storeproof.observe.dispatch import send, track
from storeproof.observe.locations import Location
from storeproof.observe.operations import Kind, Operation, TrackedConnection, WouldWait
from storeproof.observe.patching import Patcher, replace_method, watch_fetches
from storeproof.observe.sql.tokens import scan, statements

_BEFORE_TRIGGER = ("EXPLAIN", "QUERY", "PLAN", "TEMP", "TEMPORARY")


class Connection(TrackedConnection):
    driver = "sqlite3"
    family = "sqlite"
    reports_busy = True

    def __init__(self, raw: Any) -> None:
        super().__init__(raw)
        self.cursors: WeakSet[sqlite3.Cursor] = WeakSet()
        """With rows unread, one keeps its lock through a rollback."""

    def weak_reference(self, raw: Any) -> Callable[[], Any]:
        """Refers to the connection through its cache of statements.

        A plain connection allows no weak reference, but that cache does, and wraps it.
        """
        for part in gc.get_referents(raw) if type(raw) is sqlite3.Connection else ():
            if type(part).__module__ == "functools" and getattr(part, "__wrapped__", None) is raw:
                cache = ref(part)
                return lambda: getattr(cache(), "__wrapped__", None)
        return super().weak_reference(raw)

    @property
    def sqlite(self) -> Any:
        return self.raw

    def new_cursor(self) -> Any:
        cursor = self.sqlite.cursor()
        cursor.row_factory = None  # The application's own rows may show only their address.
        return cursor

    def locate(self) -> list[Location]:
        files = [os.fsdecode(row[2] or "") for row in _query(self.sqlite, "PRAGMA database_list")]
        return [
            Location("sqlite", file) for file in dict.fromkeys([files[0], *filter(None, files)])
        ]

    def is_closed(self) -> bool:
        return self.reports_transaction() is None

    def reports_transaction(self) -> bool | None:
        try:
            return bool(self.sqlite.in_transaction)
        except (sqlite3.ProgrammingError, AttributeError):
            return None

    def count_rows(self, operation: Operation) -> int:
        cursor = operation.result
        # With RETURNING, SQLite counts rows only as they are fetched.
        is_counted = isinstance(cursor, sqlite3.Cursor) and cursor.description is None
        return int(cursor.rowcount) if is_counted else -1

    def execute(self, operation: Operation) -> Any:
        __tracebackhide__ = True
        if not operation.is_step:
            return operation.call(operation)
        call = partial(operation.call, operation)
        if operation.no_wait and "busy_timeout" not in operation.sql.lower():
            if isinstance(operation.params, Iterator):
                operation.params = list(operation.params)
            result = self._without_waiting(operation, call)
        else:
            result = call()
        if isinstance(result, sqlite3.Cursor):
            self.cursors.add(result)
            watch_fetches(result, operation.rows)
        return result

    def _without_waiting(self, operation: Operation, call: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        [[timeout]] = _query(self.sqlite, "PRAGMA busy_timeout")
        # SQLite lets no reader wait to become the writer, since that could deadlock.
        upgrades = operation.kind == "statement" and self.has_read and not self.has_changed
        _query(self.sqlite, "PRAGMA busy_timeout = 0")
        try:
            return call()
        except sqlite3.OperationalError as error:
            is_busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            if upgrades or not timeout or not is_busy:
                raise
            raise WouldWait from None
        finally:
            _query(self.sqlite, f"PRAGMA busy_timeout = {timeout}")

    def roll_back(self) -> Any:
        for cursor in list(self.cursors):
            with suppress(sqlite3.Error):
                cursor.close()
        self.sqlite.rollback()

    def interrupt(self) -> None:
        self.sqlite.interrupt()


def _query(connection: sqlite3.Connection, sql: str) -> list[Any]:
    """Runs a query on a plain cursor, whatever the application's factories are."""
    with closing(sqlite3.Cursor(connection)) as cursor:
        return cursor.execute(sql).fetchall()


def statements_in(script: str) -> Iterator[str]:
    """Splits a script at its semicolons. A trigger holds some, and ends only at `; END`."""
    start, is_trigger = None, False
    for tokens in statements(scan(script, "sqlite")):
        if start is None:
            opening = [token.word for token in tokens[:6] if token.word not in _BEFORE_TRIGGER]
            start, is_trigger = tokens[0].start, opening[:2] == ["CREATE", "TRIGGER"]
        if not is_trigger or [token.word for token in tokens] == ["END"]:
            yield script[start : tokens[-1].end]
            start = None
    if start is not None:
        yield script[start:]


def _one_by_one(executescript: Callable[..., Any]) -> Callable[..., Any]:
    """Patches `executescript` to send each statement as an operation.

    Any of them may commit, or attach a database.
    """

    @wraps(executescript)
    def patched(target: Any, script: Any, /) -> Any:
        __tracebackhide__ = True
        raw = Connection.raw_of(target)
        if not isinstance(script, str) or not track(Connection, raw):
            return executescript(target, script)
        cursor = raw.cursor() if target is raw else target
        level = raw.isolation_level
        # As executescript does: unless `autocommit` is set, commit, and then open no transaction.
        if getattr(raw, "autocommit", -1) == -1:
            raw.commit()
            raw.isolation_level = None
        try:
            for statement in statements_in(script):
                sqlite3.Cursor.execute(cursor, statement).fetchall()
        finally:
            if level is not None:
                raw.isolation_level = level
        return cursor

    return patched


def _into_target(backup: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(backup)
    def patched(source: Any, /, target: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        call = partial(backup, source, target, **options)
        if isinstance(target, sqlite3.Connection) and (connection := track(Connection, target)):
            return send(
                Operation("statement", connection, "backup", None, target, lambda _: call())
            )
        return call()

    return patched


def _exit(connection: TrackedConnection, raw: Any, error: Any, *_: Any) -> tuple[Kind, str]:
    return ("rollback", "ROLLBACK") if error else ("commit", "COMMIT")


def install(module: Any) -> None:
    patcher = Patcher(Connection)
    for owner in sqlite3.Connection, sqlite3.Cursor:
        patcher.statements(owner, "execute", "executemany")
        replace_method(owner, "executescript", _one_by_one(owner.executescript))
    patcher.endings(sqlite3.Connection)
    patcher.described(sqlite3.Connection, "__exit__", _exit)
    patcher.calls(sqlite3.Connection, "blobopen")
    patcher.calls(sqlite3.Connection, "backup", sql="SELECT * FROM every_table -- backup")
    replace_method(sqlite3.Connection, "backup", _into_target(sqlite3.Connection.backup))
    patcher.fetches(sqlite3.Cursor)
