"""What the interceptors are given: an operation, on a tracked connection."""

from __future__ import annotations

import asyncio
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from functools import cached_property, partial
from typing import Any, ClassVar, Literal

from storeproof.observe.callers import SourceLine, source_line
from storeproof.observe.locations import Location
from storeproof.observe.sql.classify import classify

Kind = Literal["statement", "prepare", "commit", "rollback", "close"]
Sending = Generator[Callable[[], Any], Any, None]
"""Yields each call to be made on the connection, and is sent its result, awaited if need be.

So one piece of code serves drivers that block, that are awaited, and that are generators. To wait
for another thread without blocking an event loop, yield an `Until`.
"""

MAX_ROWS = 4
MAX_QUERIED_ROWS = 5000
_COUNTED = ("INSERT", "UPDATE", "DELETE", "MERGE")
_RELEASE_SESSION_LOCKS = {
    "postgresql": "SELECT pg_advisory_unlock_all()",
    "mysql": "SELECT RELEASE_ALL_LOCKS()",
}


class _Activity:
    """Counts that only grow, so that an earlier value shows whether anything has happened."""

    statements = 0
    unusual = 0
    """Statements that are not `is_routine`, and child processes, whose statements are not seen."""


activity = _Activity()


class WouldWait(Exception):
    """An operation with `no_wait` met a lock, and has had no effect."""


class Operation:
    """One call on a driver. Its source line is `source_line()`, while it is being sent."""

    rowcount = -1
    """The rows that a write changed, if the driver says."""
    changed = False
    durable = False
    """It made changes permanent: a commit, or a write under autocommit."""
    result: Any = None
    no_wait = False
    rows: list[Any] | None = None
    """Set it to a list, to be given the first rows that the application fetches."""
    method = ""
    """The name of the driver's method."""
    takes_sql = False
    """Whether the application gave that method the SQL, unlike `commit()`."""
    arguments: tuple[Any, ...] = ()
    """What that method was given, less the SQL."""
    keywords: Mapping[str, Any] = {}
    on_error: Callable[[Operation, BaseException], None] | None = None
    """Is told of the driver's error, at less cost to each statement than catching it."""
    is_step = False
    """Whether a driver that would only queue the operation must see it through."""

    def __init__(
        self,
        kind: Kind,
        connection: TrackedConnection,
        sql: str,
        params: Any,
        target: Any,
        call: Callable[[Operation], Any],
    ) -> None:
        self.statement = classify(sql, connection.family)
        effect = self.statement.effect
        is_ending = kind == "statement" and (effect == "commit" or effect == "rollback")
        self.kind: Kind = effect if is_ending else kind  # type: ignore[assignment]
        self.connection = connection
        self.sql = sql
        """An interceptor may replace it."""
        self.params = params
        self.target = target
        """The driver's cursor or connection whose method was called."""
        self.call = call

    @property
    def has_options(self) -> bool:
        """Whether the driver's method was given more than the SQL and then its values."""
        options = (*self.arguments[1:], *self.keywords.values())
        return any(one is not None and one is not False for one in options)


def params_of(operation: Operation | None) -> list[Any]:
    """Gives the arguments that follow the SQL in a call of `execute`: the values, or nothing."""
    return [] if operation is None or operation.params is None else [operation.params]


class TrackedConnection(ABC):
    """A driver's connection, and the state of its transaction. Each driver has a subclass.

    On an async driver, `run`, `query`, `command` and `roll_back` give something to await.
    """

    driver: ClassVar[str]
    family: str
    reports_busy: ClassVar[bool] = False
    """Whether it honours `Operation.no_wait`."""
    is_async = False
    repeatable_methods: ClassVar[tuple[str, ...]] = ("execute",)
    """The methods whose statement `query` can run, just before the application's own call."""
    takes_varargs: ClassVar[bool] = False
    """Whether a statement's values may come as separate arguments."""

    def __init__(self, raw: Any) -> None:
        self.strong: Any = None
        """Holds a connection that cannot be weakly referenced, until nothing else does."""
        self._weak: Callable[[], Any] = lambda: None
        try:
            self._weak = self.weak_reference(raw)
        except TypeError:
            self.strong = raw
        self.loop: asyncio.AbstractEventLoop | None = None
        """On an async driver, the loop of its latest step."""
        self.in_flight: Operation | None = None
        self.access: Any = None
        """Whose database it reaches, once the guard has asked."""
        self.session: int | None = None
        """The server's number for it, once a search has asked."""
        self.held_for: Operation | None = None
        """The write under autocommit whose commit a search is holding back."""
        self.needs_reconnect = False
        self.has_session_lock = False
        self.has_locked_tables = False
        self.forget_transaction()
        if self.reports_transaction():
            # What it holds was not seen, and may be anything.
            self.is_open = self.has_locked = self.has_changed = True

    @property
    def raw(self) -> Any:
        """The driver's own connection. None once that has been garbage collected."""
        return self._weak() if self.strong is None else self.strong

    def weak_reference(self, raw: Any) -> Callable[[], Any]:
        """Raises TypeError if the driver allows none."""
        return weakref.ref(raw)

    @classmethod
    def raw_of(cls, target: Any) -> Any:
        """The connection of a cursor, or the connection itself."""
        return getattr(target, "connection", target)

    @abstractmethod
    def locate(self) -> list[Location]:
        """Gives the current database, and then any that are attached."""

    @abstractmethod
    def is_closed(self) -> bool: ...

    def reports_transaction(self) -> bool | None:
        """Whether one is open. None if the driver cannot tell."""
        return None

    def is_autocommit(self) -> bool:
        return self.raw.autocommit is True

    def session_from_driver(self) -> int | None:
        return None

    def text_of(self, sql: Any, target: Any) -> str:
        return (
            bytes(sql).decode(errors="replace") if isinstance(sql, bytes | bytearray) else str(sql)
        )

    def execute(self, operation: Operation) -> Any:
        """Makes the application's call."""
        __tracebackhide__ = True
        return operation.call(operation)

    def count_rows(self, operation: Operation) -> int:
        count = getattr(operation.target, "rowcount", None)
        return count if isinstance(count, int) else -1

    def can_be_asked(self) -> bool:
        """Whether `run` would leave the application's own work as it is."""
        return not self.has_failed

    def run(self, sql: str) -> Any:
        """The first value that a query of Storeproof's own gives."""
        with closing(self.raw.cursor()) as cursor:
            cursor.execute(sql)
            [row] = cursor.fetchall()
        return next(iter(row.values())) if isinstance(row, dict) else row[0]

    def command(self, sql: str) -> Any:
        """Sends BEGIN, COMMIT or ROLLBACK, and leaves the application's cursor as it is."""
        with closing(self.raw.cursor()) as cursor:
            cursor.execute(sql)

    def query(self, sql: str, values_of: Operation | None = None) -> Any:
        """Runs a statement on a cursor of its own, with the values of that operation.

        It gives at most `MAX_QUERIED_ROWS` rows, and the count of the rows that it changed.
        """
        with closing(self.new_cursor()) as cursor:
            cursor.execute(sql, *params_of(values_of))
            rows = list(cursor.fetchmany(MAX_QUERIED_ROWS)) if cursor.description else []
            return rows, -1 if rows else cursor.rowcount

    def steer(self, sql: str) -> Any:
        """Sends a statement such as COMMIT or SAVEPOINT, between two of the application's calls."""
        return self.query(sql)

    def reopen(self) -> None:
        """Gives the driver's object a connection of its own in a forked process, if it can."""
        return None

    def new_cursor(self) -> Any:
        return self.raw.cursor()

    def undo(self, sql: str) -> Any:
        """Sends a statement that takes work back, and keeps the id of the last inserted row."""
        return self.query(sql)

    def can_repeat(self, operation: Operation) -> bool:
        """Whether `query` can run the operation's statement without disturbing the application."""
        is_free = not (self.has_failed or self.has_locked_tables)
        return is_free and operation.method in self.repeatable_methods

    def why_sql_is_fixed(self, operation: Operation) -> str:
        """Says why the driver would ignore a change to the operation's SQL, if it would."""
        return ""

    def can_hold_commit(self, operation: Operation) -> bool:
        """Whether it is under autocommit, and would do the same between BEGIN and COMMIT."""
        return False

    def can_divide(self, operation: Operation) -> bool:
        """Whether a batch would do the same if it were sent in parts."""
        return False

    def set_rowcount(self, operation: Operation, count: int) -> None:
        """Gives the application the total of a batch that was sent in parts."""
        return None

    def roll_back(self) -> Any:
        return self.raw.rollback()

    def interrupt(self) -> None:
        """Cancels the running statement from another thread, if the driver can."""
        return None

    @cached_property
    def locations(self) -> list[Location]:
        return self.locate()

    @property
    def is_located(self) -> bool:
        """Whether `locations` is known, so that reading it sends nothing."""
        return "locations" in vars(self)

    def move_to(self, database: str | None) -> None:
        """Notes that the current database has changed, or that one was attached or detached."""
        vars(self).pop("locations", None)
        self.access = None

    def has_transaction(self) -> bool:
        if self.raw is None or self.is_closed() or self.reports_transaction() is False:
            self.forget_transaction()
        return self.is_open

    def abort(self) -> Sending:
        """Does what the death of its process would, but leaves the connection usable."""
        if self.raw is not None and not self.is_closed():
            with suppress(Exception):
                yield self.roll_back
                if self.has_session_lock and self.family in _RELEASE_SESSION_LOCKS:
                    yield partial(self.run, _RELEASE_SESSION_LOCKS[self.family])
                    yield self.roll_back
        self.has_session_lock = False
        self.forget_transaction()

    def forget_transaction(self) -> None:
        self.is_open = False
        self.began_at: SourceLine | None = None
        self.began_on: threading.Thread | None = None
        self.has_begun = False
        """By a statement such as BEGIN, and not by the driver."""
        self.has_read = False
        self.has_locked = False
        self.has_changed = False
        self.has_called_function = False
        """Whether a query has called one that may have changed rows."""
        self.has_failed = False
        self.may_have_written = False
        """By a statement that was seen, even one that failed."""

    def record(self, operation: Operation, failed: bool) -> None:
        """Follows the transaction, after the driver has answered."""
        if operation.kind != "statement":
            if operation.kind != "prepare" and not (failed and self.has_transaction()):
                is_commit = operation.kind == "commit" and not failed
                may_differ = self.has_changed or self.has_called_function
                operation.durable = is_commit and may_differ and not self.has_failed
                self.forget_transaction()
            return
        statement = operation.statement
        activity.statements += 1
        if not statement.is_routine:
            activity.unusual += 1
        # PostgreSQL answers the COMMIT of a failed transaction with a silent rollback.
        self.has_failed = failed and self.family == "postgresql"
        if statement.outlasts_session_reset:
            self.needs_reconnect = True
        if statement.effect == "read":
            self.has_read |= not failed
        else:
            self._record_change(operation, failed)
        is_open = self.reports_transaction()
        if is_open is None:
            is_open = not self.is_closed() and self._is_left_open(operation)
        if not is_open:
            operation.durable = (self.has_changed or self.has_called_function) and not failed
            self.forget_transaction()
        elif not self.is_open:
            self.is_open, self.began_at = True, source_line()
            self.began_on = threading.current_thread()

    def _record_change(self, operation: Operation, failed: bool) -> None:
        statement = operation.statement
        self.may_have_written |= statement.may_write
        if failed:
            return
        self.has_begun |= statement.begins_transaction
        self.has_locked |= statement.effect != "private"
        self.has_called_function |= statement.calls_unknown_function
        self.has_session_lock |= statement.takes_session_lock
        if statement.effect == "write":
            if statement.verb in _COUNTED:
                operation.rowcount = self.count_rows(operation)
            operation.changed = operation.rowcount != 0
            self.has_changed |= operation.changed
        if statement.reach and statement.reach.switches:
            self.move_to(statement.reach.switches[-1])
        elif statement.verb in ("ATTACH", "DETACH"):
            self.move_to(None)
        elif statement.verb in ("LOCK", "UNLOCK"):
            self.has_locked_tables = statement.verb == "LOCK"

    def _is_left_open(self, operation: Operation) -> bool:
        """Works out whether a transaction is still open, for a driver that cannot tell."""
        statement = operation.statement
        if statement.is_ddl and self.family in ("mysql", "oracle"):
            return self.is_open and "TEMPORARY" in operation.sql.upper()
        opens = statement.uses_tables or self.family == "postgresql"
        return self.is_open or self.has_begun or (opens and not self.is_autocommit())
