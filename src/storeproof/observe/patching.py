"""Replaces a driver's methods, on its own classes, with ones that go through the interceptors.

That also reaches connections that are open already, and keeps the identity of every type.
"""

import ctypes
import gc
import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from storeproof.observe.dispatch import send, send_async, send_generator, track
from storeproof.observe.operations import MAX_ROWS, Kind, Operation, TrackedConnection
from storeproof.problems import StoreproofError

Describe = Callable[..., tuple[Kind, str] | None]
"""Gets the tracked connection, then the method's arguments. None if the call sends nothing."""

_IMMUTABLE_TYPE = 1 << 8
_SQL_KEYWORDS = ("query", "sql", "statement", "operation", "command")
_NAME_KEYWORDS = ("procname", "table_name")
_PARAMETER_KEYWORDS = ("params", "parameters", "args", "vars", "params_seq", "vars_list")

_fetching: dict[int, list[Any]] = {}
"""By a cursor's id, the list that is to get its first rows. The cursor must stay free to go."""


class Patcher:
    def __init__(self, kind: type[TrackedConnection]) -> None:
        self._kind = kind

    def statements(self, owner: type, *names: str, kind: Kind = "statement") -> None:
        """Patches methods that take the SQL and then its parameters."""
        for name in names:
            self._replace(owner, name, partial(_statement, kind))

    def endings(self, owner: type) -> None:
        self.calls(owner, "commit", kind="commit")
        self.calls(owner, "rollback", kind="rollback")
        self.calls(owner, "close", kind="close")

    def calls(self, owner: type, *names: str, kind: Kind = "statement", sql: str = "") -> None:
        """Patches methods that take no SQL. By default their name stands for it, and is a write."""
        for name in names:
            text = sql or (name if kind == "statement" else kind.upper())
            self.described(owner, name, lambda *_, _text=text, **__: (kind, _text))

    def named(self, owner: type, name: str, sql: str) -> None:
        """Patches a method that is given a table or a procedure, which `sql` has as `{}`."""

        def describe(connection: Any, target: Any, *args: Any, **kwargs: Any) -> tuple[Kind, str]:
            given = args or [kwargs[key] for key in _NAME_KEYWORDS if key in kwargs] or [""]
            return "statement", sql.format(connection.text_of(given[0], target))

        self.described(owner, name, describe)

    def described(self, owner: type, name: str, describe: Describe) -> None:
        self._replace(owner, name, partial(_described, describe))

    def fetches(self, *cursors: type) -> None:
        for cursor in cursors:
            for name in "fetchone", "fetchmany", "fetchall":
                replace_method(cursor, name, _noting_rows(_original(cursor, name), name))

    def _replace(self, owner: type, name: str, build: Callable[..., Operation | None]) -> None:
        method, kind = _original(owner, name), self._kind
        dispatch: Callable[[Operation], Any] = send
        if inspect.isgeneratorfunction(method):
            dispatch = send_generator
        elif _is_async(method):
            dispatch = send_async

        @wraps(method)
        def patched(target: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            connection = track(kind, kind.raw_of(target))
            operation = connection and build(connection, method, target, args, kwargs)
            return dispatch(operation) if operation else method(target, *args, **kwargs)

        @wraps(method)
        async def patched_async(target: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            return await patched(target, *args, **kwargs)

        replace_method(owner, name, patched_async if dispatch is send_async else patched)


def replace_method(owner: type, name: str, method: Callable[..., Any]) -> None:
    if owner.__flags__ & _IMMUTABLE_TYPE:
        # Python refuses setattr on a class written in C, so write to the dict behind its view.
        gc.get_referents(vars(owner))[0][name] = method
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
    else:
        setattr(owner, name, method)
    if getattr(owner, name) is not method:
        raise _unsupported(owner, f"{name} cannot be replaced")


def _original(owner: type, name: str) -> Any:
    if not hasattr(owner, name):
        raise _unsupported(owner, f"it has no {name}")
    return getattr(owner, name)


def _unsupported(owner: type, why: str) -> StoreproofError:
    return StoreproofError(
        "unsupported-driver",
        f"Storeproof cannot watch this version of {owner.__module__}.{owner.__name__}: {why}.",
        "Upgrade Storeproof, or pin the driver to the last version that worked.",
    )


def _is_async(method: Any) -> bool:
    return any(map(inspect.iscoroutinefunction, (method, inspect.unwrap(method))))


def _statement(
    kind: Kind,
    connection: TrackedConnection,
    method: Callable[..., Any],
    target: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Operation | None:
    if not args:
        keyword = next(filter(kwargs.__contains__, _SQL_KEYWORDS), None)
        if keyword is None:
            return None  # The driver will say what is missing.
        kwargs = dict(kwargs)
        args = (kwargs.pop(keyword),)
    sql = args[0] if type(args[0]) is str else connection.text_of(args[0], target)
    if len(args) > 1:
        params = args[1:] if len(args) > 2 and connection.takes_varargs else args[1]
    else:
        params = next((kwargs[key] for key in _PARAMETER_KEYWORDS if key in kwargs), None)

    def call(operation: Operation) -> Any:
        __tracebackhide__ = True
        if _fetching or operation.rows is not None:
            watch_fetches(target, operation.rows)
        if operation.sql is sql and operation.params is params:
            return method(target, *args, **kwargs)
        changed = [args[0] if operation.sql is sql else operation.sql, *args[1:]]
        if operation.params is not params and len(args) > 1:
            is_spread = params is not args[1]
            changed[1 : None if is_spread else 2] = (
                operation.params if is_spread else [operation.params]
            )
        return method(target, *changed, **kwargs)

    operation = Operation(kind, connection, sql, params, target, call)
    operation.method, operation.arguments, operation.keywords = method.__name__, args[1:], kwargs
    operation.takes_sql = True
    return operation


def _described(
    describe: Describe,
    connection: TrackedConnection,
    method: Callable[..., Any],
    target: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Operation | None:
    if (described := describe(connection, target, *args, **kwargs)) is None:
        return None
    kind, sql = described
    operation = Operation(
        kind, connection, sql, None, target, lambda _: method(target, *args, **kwargs)
    )
    operation.method, operation.arguments = method.__name__, args
    return operation


def watch_fetches(cursor: object, rows: list[Any] | None) -> None:
    if rows is None:
        _fetching.pop(id(cursor), None)
    else:
        _fetching[id(cursor)] = rows


def forget_fetches() -> None:
    _fetching.clear()


def note_rows(noted: list[Any], rows: list[Any]) -> None:
    """Adds fetched rows to those noted.

    A None after the last row marks that something was fetched.
    """
    noted[:] = [*[row for row in (*noted, *rows[:MAX_ROWS]) if row is not None][:MAX_ROWS], None]


def _noting_rows(fetch: Callable[..., Any], name: str) -> Callable[..., Any]:
    def noted(cursor: object, result: Any) -> Any:
        if (rows := _fetching.get(id(cursor))) is not None:
            note_rows(rows, [result] if name == "fetchone" else list(result[:MAX_ROWS]))
        return result

    async def noted_later(cursor: object, result: Any) -> Any:
        return noted(cursor, await result)

    @wraps(fetch)
    def patched(cursor: object, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        result = fetch(cursor, *args, **kwargs)
        if not _fetching:
            return result
        return (noted_later if inspect.isawaitable(result) else noted)(cursor, result)

    return patched
