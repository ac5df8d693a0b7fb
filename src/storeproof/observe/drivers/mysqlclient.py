"""mysqlclient, which is imported as MySQLdb."""

from importlib import import_module
from typing import Any

from storeproof.observe.drivers import pymysql
from storeproof.observe.operations import Operation
from storeproof.observe.patching import Tap


class Connection(pymysql.Connection):
    driver = "mysqlclient"

    def first_database(self) -> Any:
        """An option file may have named it, so only the server knows."""
        self.raw.query(b"SELECT DATABASE()")
        [[self.raw.storeproof_database]] = self.raw.store_result().fetch_row()
        return self.raw.storeproof_database

    def can_hold_commit(self, operation: Operation) -> bool:
        """A COMMIT would clear the connection's `insert_id`."""
        return operation.statement.verb != "INSERT" and super().can_hold_commit(operation)

    def host(self) -> str:
        """From text such as `127.0.0.1 via TCP/IP`."""
        return str(self.raw.get_host_info()).partition(" via ")[0]


def install(connections: Any) -> None:
    cursor = import_module("MySQLdb.cursors").Cursor
    tap = Tap(Connection)
    pymysql.tap_mysql(tap, connections.Connection, cursor)
