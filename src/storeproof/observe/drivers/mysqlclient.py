"""mysqlclient, which is imported as MySQLdb."""

from importlib import import_module
from typing import Any

from storeproof.observe.drivers import pymysql
from storeproof.observe.operations import Operation
from storeproof.observe.patching import Patcher


class Connection(pymysql.Connection):
    driver = "mysqlclient"

    def first_database(self) -> Any:
        """Asks the server for the database, since an option file may have named it."""
        self.raw.query(b"SELECT DATABASE()")
        [[self.raw.storeproof_database]] = self.raw.store_result().fetch_row()
        return self.raw.storeproof_database

    def can_hold_commit(self, operation: Operation) -> bool:
        """Says no for an INSERT, since a COMMIT would clear the connection's `insert_id`."""
        return operation.statement.verb != "INSERT" and super().can_hold_commit(operation)

    def undo(self, sql: str) -> Any:
        """Uses a cursor, since this driver keeps no result on its connection to put back."""
        return self.query(sql)

    def host(self) -> str:
        """Reads the host from text such as `127.0.0.1 via TCP/IP`."""
        return str(self.raw.get_host_info()).partition(" via ")[0]


def install(connections: Any) -> None:
    cursor = import_module("MySQLdb.cursors").Cursor
    patcher = Patcher(Connection)
    pymysql.patch_mysql(patcher, connections.Connection, cursor)
