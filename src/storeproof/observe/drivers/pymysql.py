"""PyMySQL, and what the other MySQL drivers share with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from storeproof.observe.locations import Location
from storeproof.observe.operations import Kind, Operation, TrackedConnection
from storeproof.observe.patching import Patcher

_IN_TRANSACTION = 1


class Connection(TrackedConnection):
    driver = "pymysql"
    family = "mysql"

    def locate(self) -> list[Location]:
        raw = self.raw
        database = getattr(raw, "storeproof_database", None) or self.first_database() or ""
        port = None if getattr(raw, "unix_socket", None) else raw.port
        return [Location(self.family, self.text_of(database, None), self.host(), port)]

    def first_database(self) -> Any:
        return self.raw.db

    def host(self) -> str:
        return str(self.raw.host)

    def move_to(self, database: str | None) -> None:
        """Remembers the new database, since the driver goes on naming the first one."""
        self.raw.storeproof_database = database
        super().move_to(database)

    def is_closed(self) -> bool:
        return not self.raw.open

    def reports_transaction(self) -> bool | None:
        # The driver does not read the status after a query, so a clear flag shows nothing.
        status = getattr(self.raw, "server_status", None) or 0
        return True if status & _IN_TRANSACTION and not self.is_closed() else None

    def is_autocommit(self) -> bool:
        return bool(self.raw.get_autocommit())

    def session_from_driver(self) -> int:
        return int(self.raw.thread_id())

    def can_hold_commit(self, operation: Operation) -> bool:
        """Says no for an unbuffered cursor and for locked tables.

        An unbuffered cursor has yet to read its rows, and BEGIN would undo LOCK TABLES.
        """
        is_unbuffered = any("SS" in base.__name__ for base in type(operation.target).__mro__)
        is_plain = operation.method == "execute" and not (is_unbuffered or self.has_locked_tables)
        return is_plain and self.is_autocommit()

    def reopen(self) -> None:
        if self.driver == "pymysql":  # The drivers that share this class connect in other ways.
            self.raw.connect()

    def command(self, sql: str) -> Any:
        with self.keeping_result():
            self.raw.query(sql)

    def undo(self, sql: str) -> Any:
        return self.command(sql)

    @contextmanager
    def keeping_result(self) -> Iterator[None]:
        """Puts the last result back after the block, for `insert_id` and `affected_rows`."""
        kept = {k: v for k, v in vars(self.raw).items() if k in ("_result", "_affected_rows")}
        yield
        vars(self.raw).update(kept)

    def can_divide(self, operation: Operation) -> bool:
        """Says no for inserts, of which the driver makes one statement that fails as a whole."""
        return not operation.has_options and operation.statement.verb not in ("INSERT", "REPLACE")

    def set_rowcount(self, operation: Operation, count: int) -> None:
        name = "_rowcount" if self.is_async else "rowcount"
        setattr(operation.target, name, count)
        operation.result = count

    def count_rows(self, operation: Operation) -> int:
        return operation.result if type(operation.result) is int else -1


def use_database(
    connection: TrackedConnection, raw: Any, *args: Any, **kwargs: Any
) -> tuple[Kind, str]:
    name = connection.text_of([*args, *kwargs.values()][0], raw)
    return "statement", f"USE `{name.replace('`', '``')}`"


def _autocommit(
    connection: Connection, raw: Any, *args: Any, **kwargs: Any
) -> tuple[Kind, str] | None:
    commits = any([*args, *kwargs.values()]) and connection.is_open
    return ("commit", "COMMIT") if commits and not connection.is_autocommit() else None


def patch_mysql(patcher: Patcher, connection: type, cursor: type) -> None:
    """Patches a MySQL driver's connection and cursor.

    At the cursor, the SQL and its values are still apart.
    """
    patcher.statements(cursor, "execute", "executemany")
    patcher.statements(connection, "query")
    patcher.endings(connection)
    patcher.calls(connection, "begin", sql="BEGIN")
    patcher.described(connection, "select_db", use_database)
    patcher.described(connection, "autocommit", _autocommit)
    patcher.fetches(cursor)


def install(pymysql: Any) -> None:
    patch_mysql(Patcher(Connection), pymysql.connections.Connection, pymysql.cursors.Cursor)
