"""Drivers with no module of their own, such as asyncmy, under SQLAlchemy."""

import sys
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from storeproof.observe.dispatch import send, track, tracked
from storeproof.observe.guard.guard import current_guard
from storeproof.observe.locations import location_of
from storeproof.observe.operations import Kind, Operation, TrackedConnection

_PATCHED = {
    *("pysqlite", "pysqlite_numeric", "aiosqlite", "psycopg", "psycopg2", "asyncpg", "pymysql"),
    *("mysqldb", "aiomysql", "pyodbc", "aioodbc", "oracledb", "pg8000", "mysqlconnector"),
    *("mssqlpython", "pymssql"),
}
_STATEMENTS = ("do_execute", "do_executemany", "do_execute_no_params")
_ENDINGS: dict[str, Kind] = {"do_commit": "commit", "do_rollback": "rollback", "do_close": "close"}


def _tracked_class(engine: Any) -> type[TrackedConnection]:
    location = location_of(engine.url)

    class Connection(TrackedConnection):
        driver = engine.dialect.driver
        family = location.family
        is_shut = False

        def locate(self) -> Any:
            return [location]

        def is_closed(self) -> bool:
            return self.is_shut

        def is_autocommit(self) -> bool:
            setting = getattr(self.raw, "get_autocommit", None)
            return (setting() if setting else getattr(self.raw, "autocommit", False)) is True

    return Connection


class _Method:
    """Stands for one of a dialect's `do_` methods."""

    def __init__(
        self, kind: type[TrackedConnection], name: str, method: Callable[..., Any]
    ) -> None:
        self._kind = kind
        self._name = name
        self._method = method

    def __call__(self, target: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        call = partial(self._method, target, *args, **kwargs)
        if ending := _ENDINGS.get(self._name):
            raw = getattr(target, "dbapi_connection", target)
            if known := tracked(raw):
                vars(known)["is_shut"] = ending == "close"
            if (connection := known and track(self._kind, raw)) is None:
                return call()
            return send(
                Operation(ending, connection, ending.upper(), None, target, lambda _: call())
            )
        context = kwargs.get("context", args[-1])
        root = getattr(context, "root_connection", None)
        connection = root and track(self._kind, root.connection.dbapi_connection)
        if not connection:
            return call()

        def execute(operation: Operation) -> Any:
            return self._method(target, operation.sql, *args[1:], **kwargs)

        params = None if self._name == "do_execute_no_params" else args[1]
        return send(Operation("statement", connection, args[0], params, target, execute))


def _tap_dialect(connection: Any) -> None:
    dialect = connection.dialect
    if dialect.driver not in _PATCHED and not isinstance(dialect.do_execute, _Method):
        kind = _tracked_class(connection.engine)
        for name in (*_STATEMENTS, *_ENDINGS):
            setattr(dialect, name, _Method(kind, name, getattr(dialect, name)))


def _checking_first(raw_connection: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Patches `raw_connection` to ask the guard first.

    What the application sends on the bare connection is not seen, so it is judged as a whole.
    """

    @wraps(raw_connection)
    def checked(engine: Any) -> Any:
        __tracebackhide__ = True
        if engine.dialect.driver not in _PATCHED and (guard := current_guard()):
            if sys._getframe(1).f_globals.get("__name__") != "sqlalchemy.engine.base":
                guard.check_connection(location_of(engine.url))
        return raw_connection(engine)

    return checked


def install(sqlalchemy: Any) -> None:
    sqlalchemy.Engine.raw_connection = _checking_first(sqlalchemy.Engine.raw_connection)
    sqlalchemy.event.listen(sqlalchemy.Engine, "engine_connect", _tap_dialect)
