"""mysql-connector-python: in pure Python, with its C extension, and async."""

import sys
from functools import wraps
from typing import Any

from storeproof.observe.dispatch import tracked
from storeproof.observe.drivers.pymysql import use_database
from storeproof.observe.locations import Location
from storeproof.observe.operations import Kind, Operation, TrackedConnection
from storeproof.observe.patching import Patcher, replace_method

_MODULES = {
    "mysql.connector": {"connection": "cursor", "connection_cext": "cursor_cext"},
    "mysql.connector.aio": {"connection": "cursor"},
}


class Connection(TrackedConnection):
    driver = "mysql-connector"
    family = "mysql"
    repeatable_methods = ()

    @classmethod
    def raw_of(cls, target: Any) -> Any:
        """Gives the real connection, of which a cursor has only a weak proxy."""
        try:
            connection = getattr(target, "_connection", target)
            return None if connection is None else connection.get_self()
        except ReferenceError:
            return None

    def locate(self) -> list[Location]:
        raw = self.raw
        database = getattr(raw, "storeproof_database", None) or raw._database or ""
        port = None if raw.unix_socket else int(raw.server_port)
        return [Location(self.family, database, "" if raw.unix_socket else raw.server_host, port)]

    def move_to(self, database: str | None) -> None:
        """Remembers the new database, since the driver goes on naming the first one."""
        self.raw.storeproof_database = database
        super().move_to(database)

    def is_closed(self) -> bool:
        """Reads the driver's state, since `is_connected` would send a ping."""
        state = vars(self.raw)
        is_unopened = state.get("_cmysql") is None and state.get("_socket") is None
        return is_unopened or bool(state.get("storeproof_closed"))

    def reports_transaction(self) -> bool | None:
        """Gives True or None. As with PyMySQL, a clear flag may only be out of date."""
        return True if not self.is_closed() and self.raw.in_transaction else None

    def is_autocommit(self) -> bool:
        """Reads the private flag, since the public property would send a query."""
        return bool(self.raw._autocommit)

    def can_be_asked(self) -> bool:
        return not self.raw.unread_result

    def session_from_driver(self) -> int:
        return int(self.raw.connection_id)

    def command(self, sql: str) -> Any:
        return self.raw.cmd_query(sql)

    def can_hold_commit(self, operation: Operation) -> bool:
        """Says no for a query, whose rows are still unread when its COMMIT would be due."""
        is_plain = operation.method == "execute" and not self.has_locked_tables
        gives_rows = (
            operation.statement.verb == "SELECT" or "RETURNING" in operation.statement.words
        )
        return is_plain and not gives_rows and self.is_autocommit()

    def record(self, operation: Operation, failed: bool) -> None:
        if operation.kind == "close" or not failed:
            self.raw.storeproof_closed = operation.kind == "close"
        super().record(operation, failed)


class AsyncConnection(Connection):
    is_async = True

    async def run(self, sql: str) -> Any:
        return (await self.raw.info_query(sql))[0]


def _change_user(connection: Any, raw: Any, *args: Any, **kwargs: Any) -> tuple[Kind, str] | None:
    database = args[2] if args[2:] else kwargs.get("database")
    return use_database(connection, raw, database) if database else None


def _disconnect(connection: Connection, raw: Any) -> tuple[Kind, str] | None:
    """Describes `disconnect`, which the driver also calls before it first connects."""
    return None if connection.is_closed() else ("close", "CLOSE")


def _reconnecting(connect: Any) -> Any:
    """Patches `connect` to forget the old address.

    One object may connect again, even to another server.
    """

    @wraps(connect)
    def noted(raw: Any, *args: Any, **kwargs: Any) -> Any:
        raw.storeproof_database = None
        if connection := tracked(raw):
            connection.move_to(None)
        return connect(raw, *args, **kwargs)

    return noted


def _tap_connection(patcher: Patcher, connection: Any) -> None:
    patcher.statements(connection, "cmd_query")
    patcher.endings(connection)
    patcher.described(connection, "disconnect", _disconnect)
    patcher.described(connection, "cmd_init_db", use_database)
    patcher.described(connection, "cmd_change_user", _change_user)
    replace_method(connection, "connect", _reconnecting(connection.connect))
    if connection.__name__ == "CMySQLConnection":
        patcher.statements(connection, "_execute_query")  # A second name for `cmd_query`.
        # Its own setter goes straight to the C extension.
        connection.database = connection.database.setter(lambda raw, name: raw.cmd_init_db(name))
    else:
        patcher.described(connection, "cmd_query_iter", _several)


def _several(connection: Connection, raw: Any, statements: Any, **_: Any) -> tuple[Kind, str]:
    return "statement", connection.text_of(statements, raw)


def install(package: Any) -> None:
    patcher = Patcher(AsyncConnection if package.__name__.endswith(".aio") else Connection)
    for connections, cursors in _MODULES[package.__name__].items():
        if module := sys.modules.get(f"{package.__name__}.{connections}"):
            _tap_connection(
                patcher, getattr(module, "CMySQLConnection", None) or module.MySQLConnection
            )
            _tap_cursors(patcher, sys.modules[f"{package.__name__}.{cursors}"])


def _tap_cursors(patcher: Patcher, module: Any) -> None:
    for cursor in vars(module).values():
        if isinstance(cursor, type) and cursor.__module__ == module.__name__:
            patcher.statements(cursor, *{"execute", "executemany"} & vars(cursor).keys())
            patcher.calls(cursor, *{"callproc"} & vars(cursor).keys())
