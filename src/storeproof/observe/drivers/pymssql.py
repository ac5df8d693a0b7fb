"""pymssql. It has run against a stand-in, and never on SQL Server.

The statements of its low-level module `_mssql` are not seen, so connecting is checked too.
"""

from dataclasses import replace
from functools import wraps
from importlib import import_module
from typing import Any

from storeproof.observe.drivers.connect_only import check_first
from storeproof.observe.locations import Location, on_sql_server
from storeproof.observe.operations import Kind, TrackedConnection
from storeproof.observe.patching import Patcher

_addresses: dict[int, Location] = {}
"""By the id of a low-level connection, which keeps no address and takes no attribute of ours."""


class Connection(TrackedConnection):
    driver = "pymssql"
    family = "mssql"

    def locate(self) -> list[Location]:
        """Gives the address that was noted at `connect`.

        One that was opened before Storeproof loaded is not known to lead anywhere.
        """
        return [_addresses.get(id(self.raw._conn), Location(self.family, host="unknown"))]

    def move_to(self, database: str | None) -> None:
        [here] = self.locate()
        _addresses[id(self.raw._conn)] = replace(here, database=database or here.database)
        super().move_to(database)

    def is_closed(self) -> bool:
        try:
            return not self.raw._conn.connected
        except import_module("pymssql").InterfaceError:
            return True

    def is_autocommit(self) -> bool:
        return bool(self.raw.autocommit_state)

    def roll_back(self) -> None:
        self.raw.rollback()
        if self.has_begun and self.is_autocommit():
            self.command("ROLLBACK")


def _named(server: str = ".", *_: Any, **given: Any) -> Location:
    return on_sql_server(server, given.get("database") or "", given.get("port"))


def _switch(connection: Connection, raw: Any, status: Any) -> tuple[Kind, str] | None:
    """Describes `autocommit(True)`, which rolls the open transaction back."""
    return ("rollback", "ROLLBACK") if status and not connection.is_autocommit() else None


def install(pymssql: Any) -> None:
    low_level: Any = import_module("pymssql._mssql")
    connect = low_level.connect

    @wraps(connect)
    def noting_address(*args: Any, **kwargs: Any) -> Any:
        """Also serves `pymssql.connect`, which calls it."""
        __tracebackhide__ = True
        opened = connect(*args, **kwargs)
        _addresses[id(opened)] = _named(*args, **kwargs)
        return opened

    low_level.connect = noting_address
    check_first(low_level, "connect", _named)
    patcher = Patcher(Connection)
    patcher.statements(pymssql.Cursor, "execute", "executemany")
    patcher.endings(pymssql.Connection)
    patcher.described(pymssql.Connection, "autocommit", _switch)
    patcher.named(pymssql.Cursor, "callproc", "EXEC {}")
    patcher.named(pymssql.Connection, "bulk_copy", "INSERT INTO {} -- bulk copy")
    patcher.fetches(pymssql.Cursor)
