"""mssql-python, Microsoft's own driver. It has run against a stand-in, and never on SQL Server."""

from dataclasses import replace
from typing import Any

from storeproof.observe.drivers.connect_only import check_first
from storeproof.observe.locations import Location, odbc_keywords, on_sql_server
from storeproof.observe.operations import TrackedConnection
from storeproof.observe.patching import Patcher

_DATABASE_NAME = 16


class Connection(TrackedConnection):
    driver = "mssql-python"
    family = "mssql"
    takes_varargs = True

    def locate(self) -> list[Location]:
        """Asks the driver for the database, since a login has a default one and USE changes it."""
        named = _named(self.raw, self.raw.connection_str)
        return [replace(named, database=self.raw.getinfo(_DATABASE_NAME) or named.database)]

    def is_closed(self) -> bool:
        return bool(self.raw.closed)

    def roll_back(self) -> None:
        self.raw.rollback()
        if self.has_begun and self.is_autocommit():
            self.raw.execute("ROLLBACK")

    def interrupt(self) -> None:
        if (operation := self.in_flight) and hasattr(operation.target, "cancel"):
            operation.target.cancel()


def _named(raw: Any, connection_str: str = "", *_: Any, **kwargs: Any) -> Location:
    given = {key.lower(): str(value) for key, value in odbc_keywords(connection_str).items()}
    given |= {key.lower(): str(value) for key, value in kwargs.items()}
    server = given.get("server") or given.get("address") or given.get("addr", "")
    return on_sql_server(server, given.get("database", ""))


def install(driver: Any) -> None:
    """Patches the cursor alone for statements: the connection's own methods go through one."""
    check_first(driver.Connection, "__init__", _named)
    patcher, cursor = Patcher(Connection), driver.Cursor
    patcher.statements(cursor, "execute", "executemany")
    patcher.endings(driver.Connection)
    patcher.named(cursor, "callproc", "EXEC {}")
    for name in "bulkcopy", "bulkcopy_arrow":
        if hasattr(cursor, name):  # Each came with a later version.
            patcher.named(cursor, name, "INSERT INTO {} -- bulk copy")
    patcher.fetches(cursor)
