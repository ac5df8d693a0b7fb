"""aiosqlite. An actor pauses before its call is queued: the worker thread may serve others too."""

import sqlite3
from collections.abc import Callable
from functools import partial
from typing import Any

from storeproof.observe.callers import handed_over
from storeproof.observe.dispatch import is_own_work, own_work, send_async, track
from storeproof.observe.drivers import sqlite3 as sync
from storeproof.observe.operations import Kind, Operation
from storeproof.observe.patching import replace_method

_STATEMENTS = ("execute", "executemany", "_execute_insert", "_execute_fetchall")
_ENDINGS: dict[str, Kind] = {"commit": "commit", "rollback": "rollback", "close": "close"}


class Connection(sync.Connection):
    driver = "aiosqlite"
    is_async = True
    repeatable_methods = ("execute", "_execute_fetchall")
    queue: Callable[..., Any]
    """aiosqlite's own `_execute`."""

    @property
    def sqlite(self) -> Any:
        return self.raw._connection

    def execute(self, operation: Operation) -> Any:
        return self.on_worker(partial(super().execute, operation))

    def query(self, sql: str, values_of: Operation | None = None) -> Any:
        return self.on_worker(partial(super().query, sql, values_of))

    def roll_back(self) -> Any:
        return self.on_worker(super().roll_back)

    def on_worker(self, job: Callable[[], Any]) -> Any:
        return Connection.queue(self.raw, own_work()(job))


async def _execute(raw: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    name = getattr(function, "__name__", "")
    is_known = (name in _STATEMENTS and args and isinstance(args[0], str)) or (
        name in _ENDINGS and isinstance(getattr(function, "__self__", None), sqlite3.Connection)
    )
    connection = track(Connection, raw) if is_known else None
    if not isinstance(connection, Connection) or connection.is_closed():
        # Whatever it sends, such as a script, the patch of sqlite3 sees on the worker thread.
        job = own_work(is_own_work() or bool(is_known))(handed_over(function))
        return await Connection.queue(raw, job, *args, **kwargs)
    if not connection.is_located:
        connection.locations = await connection.on_worker(connection.locate)
    if name in _ENDINGS:
        ending = Operation(
            _ENDINGS[name], connection, name.upper(), None, raw, lambda _: function()
        )
        return await send_async(ending)

    def call(operation: Operation) -> Any:
        values = [operation.params] if len(args) > 1 else []
        return function(operation.sql, *values, **kwargs)

    params = args[1] if len(args) > 1 else None
    operation = Operation("statement", connection, args[0], params, raw, call)
    operation.method, operation.takes_sql = name, True
    return await send_async(operation)


def install(aiosqlite: Any) -> None:
    Connection.queue = aiosqlite.Connection._execute
    replace_method(aiosqlite.Connection, "_execute", _execute)
