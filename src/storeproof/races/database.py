"""The database of a search: commits what a test holds, remembers that, and reads its tables.

A forked caller has connections of its own, which cannot see a test's uncommitted rows. So the
test's transaction is committed for the search, and then begun again with the same savepoints. Its
rollback can then undo nothing, which `Snapshot` makes up for when the test has ended.
"""

import asyncio
import datetime
import inspect
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Connection
from sqlalchemy import inspect as inspector_of

from storeproof.concurrency.awaitables import run_if_awaitable, running_loop
from storeproof.concurrency.borrowed_loop import borrowing_loop
from storeproof.concurrency.loop import STOP_SECONDS
from storeproof.concurrency.threads import spawn
from storeproof.observe.dispatch import connections, own_work
from storeproof.observe.operations import Operation, TrackedConnection
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.sql.provider import SqlProvider

Table = dict[str, list[str]]
"""Each column's values, sorted. Two callers make the same rows, in either order."""
Tables = dict[str, Table]

TIME = "a time"
"""Stands for any time, since no two runs have the same."""
_A_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.+Z-]*")
_SYSTEM_SCHEMAS = "information_schema", "pg_catalog"


class Transactions:
    """Follows the test's connections, so that their transactions can be committed and resumed."""

    def __init__(self) -> None:
        self.interrupted: set[TrackedConnection] = set()
        """Those whose open transaction had written when it was committed."""
        self._has_committed_rows = False
        self._savepoints: WeakKeyDictionary[TrackedConnection, list[str]] = WeakKeyDictionary()

    def note(self, operation: Operation) -> None:
        connection, verb = operation.connection, operation.statement.verb
        if connection.is_async:
            connection.loop = running_loop()
        if operation.kind in ("commit", "rollback", "close"):
            self._savepoints.pop(connection, None)
            self.interrupted.discard(connection)
        elif verb in ("SAVEPOINT", "RELEASE", "ROLLBACK"):
            names, name = self._savepoints.setdefault(connection, []), operation.sql.split()[-1]
            if verb == "SAVEPOINT":
                names.append(name)
            elif name in names:
                del names[names.index(name) + (verb == "ROLLBACK") :]

    def forget(self) -> bool:
        """Says whether any transaction's rows were committed since the last call."""
        self.interrupted.clear()
        found, self._has_committed_rows = self._has_committed_rows, False
        return found

    @contextmanager
    def committed(self, namespace: Namespace) -> Iterator[None]:
        held = [one for one in connections() if one.has_transaction()]
        held = [one for one in held if namespace.is_reached_by(one)]
        self.interrupted.update(one for one in held if one.has_changed)
        self._has_committed_rows |= bool(self.interrupted)
        try:
            for connection in held:
                _steer(connection, "COMMIT")
            yield
        finally:
            for connection in held:
                _steer(connection, "BEGIN")
                for name in self._savepoints.get(connection, ()):
                    _steer(connection, f"SAVEPOINT {name}")


@own_work()
def _steer(connection: TrackedConnection, sql: str) -> None:
    """Sends a statement, on the event loop that the connection belongs to if it has one."""
    if not inspect.isawaitable(result := connection.steer(sql)):
        return

    async def awaited() -> None:
        with own_work():
            await result

    loop = connection.loop
    if loop is None or loop.is_closed():
        run_if_awaitable(awaited())
    elif loop is running_loop():
        with borrowing_loop(always=True) as run:
            (run or run_if_awaitable)(awaited())
    elif loop.is_running():
        asyncio.run_coroutine_threadsafe(awaited(), loop).result(STOP_SECONDS)
    else:
        spawn(lambda: loop.run_until_complete(awaited())).result()


class Snapshot:
    """The committed state of a database, kept by the provider's own reset."""

    @own_work()
    def __init__(self, provider: SqlProvider, database: str) -> None:
        self._restorer = provider.restorer(provider, database, provider.connector(database))
        try:
            self._restorer.remember()
        except BaseException:
            self.close()
            raise

    @own_work()
    def restore(self) -> None:
        self._restorer.restore()

    @own_work()
    def close(self) -> None:
        self._restorer.close()


class Reader:
    """Reads whole tables, with times masked."""

    def __init__(self, provider: SqlProvider, database: str) -> None:
        with own_work():
            self._connection: Connection = provider.connector(database).unpooled_engine().connect()

    @own_work()
    def read(self, names: Iterable[str]) -> Tables:
        tables = {}
        for name in self._quoted.keys() & set(names):
            result = self._connection.exec_driver_sql(f"SELECT * FROM {self._quoted[name]}")
            rows, columns = result.fetchall(), enumerate(result.keys())
            tables[name] = {
                column: sorted(_masked(row[at]) for row in rows) for at, column in columns
            }
        self._connection.rollback()
        return tables

    @own_work()
    def close(self) -> None:
        self._connection.close()

    @cached_property
    def _quoted(self) -> dict[str, str]:
        """The SQL for each table, by its bare name in lower case. The default schema's wins."""
        inspector, dialect = inspector_of(self._connection), self._connection.dialect
        quote = dialect.identifier_preparer.quote_identifier
        others = inspector.get_schema_names() if dialect.name == "postgresql" else []
        return {
            name.casefold(): f"{quote(schema)}.{quote(name)}" if schema else quote(name)
            for schema in (*(one for one in others if one not in _SYSTEM_SCHEMAS), None)
            for name in inspector.get_table_names(schema)
        }


def _masked(value: Any) -> str:
    if isinstance(value, datetime.datetime | datetime.time | datetime.timedelta):
        return TIME
    if isinstance(value, float):
        return f"{value:.2f}"  # One that drifts with time must still be compared.
    if isinstance(value, str) and _A_TIME.fullmatch(value):
        return TIME
    return _A_TIME.sub(TIME, repr(bytes(value) if isinstance(value, memoryview) else value))
