"""pyodbc, and so aioodbc. It has run on PostgreSQL and Babelfish, and never on SQL Server."""

from typing import Any

from storeproof.observe.dispatch import release_dropped
from storeproof.observe.locations import Location
from storeproof.observe.operations import Kind, Operation, TrackedConnection
from storeproof.observe.patching import Patcher, watch_fetches

_SERVER_NAME, _DATABASE_NAME, _DBMS_NAME, _USER_NAME = 13, 16, 17, 47
_FAMILIES = {
    "sql server": "mssql",
    **{name: name for name in ("postgresql", "mysql", "oracle", "sqlite")},
    "mariadb": "mysql",
}


class Connection(TrackedConnection):
    driver = "pyodbc"
    takes_varargs = True

    def __init__(self, raw: Any) -> None:
        product = "" if raw.closed else raw.getinfo(_DBMS_NAME).lower()
        self.family = next((f for name, f in _FAMILIES.items() if name in product), "odbc")
        super().__init__(raw)

    def locate(self) -> list[Location]:
        database = self.raw.getinfo(_USER_NAME if self.family == "oracle" else _DATABASE_NAME)
        return [Location(self.family, database, self.raw.getinfo(_SERVER_NAME))]

    def is_closed(self) -> bool:
        return bool(self.raw.closed)

    def execute(self, operation: Operation) -> Any:
        __tracebackhide__ = True
        # pyodbc closes a connection that is dropped, and this call may wait for its locks.
        release_dropped()
        result = operation.call(operation)
        if operation.rows is not None:
            watch_fetches(result, operation.rows)
        return result

    def count_rows(self, operation: Operation) -> int:
        return int(getattr(operation.result, "rowcount", -1))

    def roll_back(self) -> None:
        self.raw.rollback()
        if self.has_begun and self.is_autocommit():
            self.raw.execute("ROLLBACK")

    def interrupt(self) -> None:
        if operation := self.in_flight:
            operation.target.cancel()


def _exit(connection: Connection, target: Any, error: Any, *_: Any) -> tuple[Kind, str] | None:
    """Describes the end of a `with` block.

    After an error, a connection rolls back and a cursor does nothing.
    """
    if connection.is_closed() or connection.is_autocommit():
        return None
    if error:
        return ("rollback", "ROLLBACK") if target is connection.raw else None
    return "commit", "COMMIT"


def install(pyodbc: Any) -> None:
    patcher = Patcher(Connection)
    patcher.statements(pyodbc.Connection, "execute")
    patcher.statements(pyodbc.Cursor, "execute", "executemany")
    patcher.endings(pyodbc.Connection)
    patcher.calls(pyodbc.Cursor, "commit", kind="commit")
    patcher.calls(pyodbc.Cursor, "rollback", kind="rollback")
    for owner in pyodbc.Connection, pyodbc.Cursor:
        patcher.described(owner, "__exit__", _exit)
    patcher.fetches(pyodbc.Cursor)
