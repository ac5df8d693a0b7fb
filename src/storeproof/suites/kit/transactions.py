"""Transactions that behave alike on every SQL provider. Dialects differ here and in `columns`."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, TypeVar

from sqlalchemy import Connection, Delete, Engine, Table, Update
from sqlalchemy.exc import DBAPIError

T = TypeVar("T")

MAX_TRIES = 50
MAX_IN_LIST = 500
"""Oracle takes 1,000 values in a list, and SQL Server 2,100 in a statement."""

_DUPLICATE: dict[str, set[object]] = {
    "postgresql": {"23505"},
    "mysql": {1062},
    "mssql": {2601, 2627},
    "oracle": {1},
    "sqlite": {1555, 2067},
}
_VICTIM: dict[str, set[object]] = {
    "postgresql": {"40001", "40P01"},
    "mysql": {1020, 1213},
    "mssql": {1205, 3960},
    "oracle": {60, 8177},
    "sqlite": {5, 517},
}


class Transactions:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._family = "mysql" if engine.dialect.name == "mariadb" else engine.dialect.name

    def read(self, work: Callable[[Connection], T]) -> T:
        """Each statement sees what was committed before it; two may see different states."""
        return self._run(work, writes=False)

    def write(self, work: Callable[[Connection], T]) -> T:
        """Runs `work` at READ COMMITTED and commits.

        A duplicate key or a deadlock means that a rival got in first, so `work` starts again in a
        new transaction. It must look before it inserts, and so refuse as it would a late caller.
        """
        return self._run(work, writes=True)

    def is_duplicate(self, error: DBAPIError) -> bool:
        return bool(_codes(self._family, error.orig) & _DUPLICATE[self._family])

    def is_victim(self, error: DBAPIError) -> bool:
        return bool(_codes(self._family, error.orig) & _VICTIM[self._family])

    def _run(self, work: Callable[[Connection], T], writes: bool) -> T:
        tries = 0
        while True:
            try:
                with self.engine.begin() as connection:
                    self._open(connection, writes)
                    return work(connection)
            except DBAPIError as error:
                tries += 1
                if tries == MAX_TRIES or not (self.is_duplicate(error) or self.is_victim(error)):
                    raise

    def _open(self, connection: Connection, writes: bool) -> None:
        if self._family == "sqlite" and writes:
            # A transaction that reads first and takes the write lock later cannot wait for it.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        elif self._family == "mysql":
            # SQLAlchemy's isolation_level would cost four more round trips to set and restore.
            with closing(connection.connection.cursor()) as cursor:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")


def _codes(family: str, error: Any) -> set[object]:
    match family:
        case "postgresql":
            # psycopg2 has `pgcode`, and pg8000 gives the server's fields as a dict.
            fields = next((part for part in error.args if isinstance(part, dict)), {})
            return {
                getattr(error, "sqlstate", None),
                getattr(error, "pgcode", None),
                fields.get("C"),
            }
        case "sqlite":
            return {getattr(error, "sqlite_errorcode", None)}
        case "oracle":
            return {getattr(part, "code", None) for part in error.args}
        case "mssql":
            # pyodbc gives the server's number only in the message, ahead of the ODBC call's name.
            found = re.findall(r"\((\d+)\)(?= \(SQL\w+\)|;|$)", str(error.args[-1]))
            # pymssql gives it as the first argument, and mssql-python as an attribute.
            first = (part for part in error.args[:1] if isinstance(part, int))
            return {*map(int, found), *first, getattr(error, "native_error", None)}
    # MariaDB's own connector has the number only as `errno`.
    return {*error.args[:1], getattr(error, "errno", None)}


def changed(connection: Connection, statement: Update | Delete) -> bool:
    """A guarded write: whether the statement's WHERE still matched a row."""
    return connection.execute(statement).rowcount > 0


def lock_row(connection: Connection, table: Table, **key: object) -> None:
    """Holds a row until the transaction ends, and inserts it first if there is none.

    An UPDATE locks on every server, while FOR UPDATE is dropped on two of them. The table needs an
    integer column `locks`, and defaults for any other column that is not in the key.
    """
    touch = table.update().filter_by(**key).values(locks=table.c.locks + 1)
    if not changed(connection, touch):
        connection.execute(table.insert().values(**key, locks=0))


def in_chunks(values: Sequence[T]) -> Iterator[Sequence[T]]:
    for start in range(0, len(values), MAX_IN_LIST):
        yield values[start : start + MAX_IN_LIST]
