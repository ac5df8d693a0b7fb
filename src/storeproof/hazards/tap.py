"""Turns what actors send through any SQLAlchemy engine into steps.

SQLAlchemy has no event for the end of a commit, and none lets a statement be sent again. So its
events only announce a step, and the step itself is taken around the dialect's `do_` method.
"""

import re
import sqlite3
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from sqlalchemy import Connection, Dialect, Engine, event

from storeproof.hazards.connections import TrackedConnection
from storeproof.hazards.steps import RunningActor, Step, actor_for
from storeproof.observe.classify import Effect, effect_of, verb_of
from storeproof.problems import summarize

MAX_ROWS = 4
_NEXT_VALUE = re.compile(r"NEXT\s+VALUE|\.nextval", re.IGNORECASE)
_ENDINGS: dict[str, Effect] = {
    "do_commit": "commit",
    "do_commit_twophase": "commit",
    "do_rollback": "rollback",
    "do_rollback_twophase": "rollback",
}
_METHODS = ("do_execute", "do_executemany", "do_execute_no_params", *_ENDINGS)
_ANNOUNCED: ContextVar[tuple[tuple[str, RunningActor, Connection], ...]] = ContextVar(
    "storeproof_announced", default=()
)
"""A stack, since a listener of the store's own may send statements ahead of the announced one."""


@cache
def install() -> None:
    """For good: removing a listener is not safe while other threads use an engine."""
    event.listen(Engine, "before_cursor_execute", partial(_announce, "execute"))
    for method, effect in _ENDINGS.items():
        event.listen(Engine, method.removeprefix("do_"), partial(_announce, effect))


def _announce(kind: str, connection: Connection, *details: Any) -> None:
    actor = actor_for(connection.engine.url)
    if actor is None or connection.closed or connection.invalidated:
        return
    dialect = connection.dialect
    for name in _METHODS:
        if not isinstance(vars(dialect).get(name), _Tap):
            setattr(dialect, name, _Tap(dialect, name))
    _ANNOUNCED.set((*_ANNOUNCED.get(), (kind, actor, connection)))


def _take_announcement(kind: str, subject: object) -> tuple[RunningActor, Connection] | None:
    stack = _ANNOUNCED.get()
    for depth, (announced, actor, connection) in reversed(list(enumerate(stack))):
        if announced == kind and not (connection.closed or connection.invalidated):
            if subject is connection or subject is connection.connection:
                _ANNOUNCED.set(stack[:depth])
                return None if actor.is_finished else (actor, connection)
    return None


class _Tap:
    def __init__(self, dialect: Dialect, name: str) -> None:
        self._dialect = dialect
        self._name = name
        self._replaced = vars(dialect).get(name)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        method = self._replaced or partial(getattr(type(self._dialect), self._name), self._dialect)
        run = partial(method, *args, **kwargs)
        ending = _ENDINGS.get(self._name)
        context = kwargs.get("context", args[-1])
        subject = args[0] if ending else getattr(context, "root_connection", None)
        announced = _take_announcement(ending or "execute", subject)
        if announced is None:
            run()
            return
        actor, tracked = announced[0], _tracked(*announced)
        if ending:
            _end(actor, tracked, ending, run)
        else:
            values = None if self._name == "do_execute_no_params" else args[2]
            _execute(actor, tracked, args[0], args[1], values, context, run)


def _tracked(actor: RunningActor, connection: Connection) -> TrackedConnection:
    key = id(connection.connection.dbapi_connection)
    earlier = actor.connections.get(key)
    if earlier is None or earlier.connection is not connection:
        actor.connections[key] = TrackedConnection(connection)
        actor.connections[key].readers.update(earlier.readers if earlier else ())
    return actor.connections[key]


def _end(
    actor: RunningActor, tracked: TrackedConnection, effect: Effect, run: Callable[[], None]
) -> None:
    __tracebackhide__ = True
    may_write = effect == "commit" and tracked.may_have_written
    if not tracked.open and tracked.is_begun:
        # What it holds was sent by the test, or on a raw cursor, and may be anything.
        tracked.open = tracked.has_locked = tracked.has_changed = True
    if not tracked.open and effect == "rollback":
        run()
        return
    # A transaction that has only read holds nothing that its end would free, except on SQLite.
    holds = tracked.has_locked or (tracked.family == "sqlite" and tracked.open and tracked.has_read)
    step = Step("commit" if effect == "commit" else "rollback", effect.upper(), tracked=tracked)
    step.private, step.may_write = not holds, may_write

    def end() -> None:
        _noting_failure(step, run)
        step.durable = effect == "commit" and tracked.has_changed and not tracked.has_failed
        tracked.forget()

    actor.take(step, end)


def _execute(
    actor: RunningActor,
    tracked: TrackedConnection,
    cursor: Any,
    sql: str,
    values: Any,
    context: Any,
    run: Callable[[], None],
) -> None:
    __tracebackhide__ = True
    effect = effect_of(sql, tracked.family)
    if effect in ("commit", "rollback"):
        _end(actor, tracked, effect, run)
        return
    hidden = tracked.connection.engine.hide_parameters
    safe_repr = repr(values) if values and not hidden else ""
    step = Step("statement", sql, safe_repr, tracked, private=effect == "private")
    step.may_write = effect in ("lock", "write") or bool(_NEXT_VALUE.search(sql))
    step.is_query = verb_of(sql) in ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE")

    def execute() -> None:
        tracked.open, tracked.cursor = True, cursor
        tracked.may_have_written |= step.may_write
        if isinstance(cursor, sqlite3.Cursor):
            tracked.readers.add(cursor)
        try:
            _noting_failure(step, run)
        except Exception:
            # PostgreSQL answers the COMMIT of a failed transaction with a silent rollback.
            tracked.has_failed = tracked.family == "postgresql"
            raise
        finally:
            tracked.cursor = None
        verb = verb_of(sql)
        tracked.has_failed = False
        tracked.has_read |= effect == "read"
        tracked.has_locked |= effect in ("lock", "write")
        if effect == "write":
            # With RETURNING, SQLite counts rows only as they are fetched.
            uncounted = tracked.family == "sqlite" and cursor.description is not None
            counted = verb in ("INSERT", "UPDATE", "DELETE", "MERGE") and not uncounted
            step.changed = not counted or cursor.rowcount != 0
            tracked.has_changed |= step.changed
            if counted and cursor.rowcount >= 0:
                step.result = f"{cursor.rowcount} row{'' if cursor.rowcount == 1 else 's'}"
        if verb == "SELECT" and not hidden and getattr(context, "cursor", None) is cursor:
            context.cursor = RecordingCursor(cursor, step)
        if not tracked.awaits_commit:
            step.durable = tracked.has_changed
            tracked.forget()

    actor.take(step, execute)


def _noting_failure(step: Step, run: Callable[[], None]) -> None:
    __tracebackhide__ = True
    step.result = ""
    try:
        run()
    except Exception as error:
        step.result = summarize(error)
        raise


class RecordingCursor:
    """A cursor that notes the first rows that are fetched from it."""

    def __init__(self, cursor: Any, step: Step) -> None:
        vars(self).update(_cursor=cursor, _step=step)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._cursor, name, value)

    def __iter__(self) -> Any:
        return iter(self._cursor)

    def fetchone(self) -> Any:
        row = self._cursor.fetchone()
        self._note([] if row is None else [row])
        return row

    def fetchmany(self, *size: Any, **named: Any) -> Any:
        return self._note(self._cursor.fetchmany(*size, **named))

    def fetchall(self) -> Any:
        return self._note(self._cursor.fetchall())

    def _note(self, rows: Any) -> Any:
        heard = self._step.rows or []
        self._step.rows = [*heard, *rows[: MAX_ROWS - len(heard)]]
        return rows
