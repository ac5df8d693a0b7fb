"""Drivers with no tap of their own, such as pg8000 or asyncmy, under SQLAlchemy."""

from collections.abc import Callable
from functools import partial
from typing import Any

from storeproof.observe.dispatch import send, track, tracked
from storeproof.observe.locations import location_of
from storeproof.observe.operations import Kind, Operation, TrackedConnection

_TAPPED = {
    *("pysqlite", "pysqlite_numeric", "aiosqlite", "psycopg", "psycopg2", "asyncpg", "pymysql"),
    *("mysqldb", "aiomysql", "pyodbc", "aioodbc", "oracledb"),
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
    if dialect.driver not in _TAPPED and not isinstance(dialect.do_execute, _Method):
        kind = _tracked_class(connection.engine)
        for name in (*_STATEMENTS, *_ENDINGS):
            setattr(dialect, name, _Method(kind, name, getattr(dialect, name)))


def install(sqlalchemy: Any) -> None:
    sqlalchemy.event.listen(sqlalchemy.Engine, "engine_connect", _tap_dialect)
