"""asyncpg."""

from typing import Any

from storeproof.observe.locations import Location
from storeproof.observe.operations import MAX_QUERIED_ROWS, Kind, Operation, TrackedConnection
from storeproof.observe.patching import Patcher, note_rows

_FETCHES = ("fetch", "fetchrow", "fetchval")
_OF_CURSORS = ("_bind", "_bind_exec")


class Connection(TrackedConnection):
    driver = "asyncpg"
    family = "postgresql"
    is_async = True
    takes_varargs = True
    repeatable_methods = ("execute", *_FETCHES)

    @classmethod
    def raw_of(cls, target: Any) -> Any:
        return getattr(target, "_connection", target)

    def locate(self) -> list[Location]:
        address, database = self.raw._addr, self.raw._params.database
        host, port = address.rsplit("/.s.PGSQL.", 1) if isinstance(address, str) else address
        return [Location(self.family, database, host, int(port))]

    def is_closed(self) -> bool:
        return bool(self.raw.is_closed())

    def reports_transaction(self) -> bool:
        return not self.is_closed() and bool(self.raw.is_in_transaction())

    def is_autocommit(self) -> bool:
        return True

    def session_from_driver(self) -> int:
        return int(self.raw.get_server_pid())

    def execute(self, operation: Operation) -> Any:
        __tracebackhide__ = True
        is_replaced = getattr(operation.target, "_query", operation.sql) != operation.sql
        pending = self._prepared_anew(operation) if is_replaced else operation.call(operation)
        is_shown = operation.rows is not None and operation.kind == "statement"
        return _noting_rows(pending, operation.rows) if is_shown else pending

    async def _prepared_anew(self, operation: Operation) -> Any:
        """Prepares and runs the SQL that an interceptor has put in a prepared statement's place.

        The old statement may be in a cache, so it is left as it is.
        """
        __tracebackhide__ = True
        statement = await self.raw.prepare(operation.sql)
        result = await getattr(statement, operation.method)(*operation.arguments)
        operation.target._last_status = statement._last_status
        return result

    def count_rows(self, operation: Operation) -> int:
        if type(operation.result) is list and operation.statement.verb == "SELECT":
            return len(operation.result)
        status = getattr(operation.target, "_last_status", None) or operation.result
        count = self.text_of(status, None).rpartition(" ")[2]
        is_status = isinstance(status, str | bytes) and count.isdigit()
        return int(count) if is_status else -1

    def run(self, sql: str) -> Any:
        return self.raw.fetchval(sql)

    def command(self, sql: str) -> Any:
        return self.raw.execute(sql)

    steer = command

    async def query(self, sql: str, values_of: Operation | None = None) -> Any:
        if sql.startswith(("BEGIN", "SAVEPOINT", "ROLLBACK", "RELEASE")):
            await self.raw.execute(sql)
            return [], -1
        statement = await self.raw.prepare(sql)
        rows = await statement.fetch(*(values_of.arguments if values_of else ()))
        count = statement.get_statusmsg().split()[-1]
        return rows[:MAX_QUERIED_ROWS], int(count) if count.isdigit() and not rows else -1

    def why_sql_is_fixed(self, operation: Operation) -> str:
        return "it is sent through a cursor of asyncpg" if operation.method in _OF_CURSORS else ""

    def can_hold_commit(self, operation: Operation) -> bool:
        return True

    def can_divide(self, operation: Operation) -> bool:
        return operation.method == "executemany" and not operation.has_options

    async def roll_back(self) -> None:
        if self.reports_transaction():
            await self.raw.execute("ROLLBACK")


async def _noting_rows(pending: Any, rows: Any) -> Any:
    __tracebackhide__ = True
    result = await pending
    note_rows(rows, result if type(result) is list else [result])
    return result


def _prepared(connection: Connection, statement: Any, *_: Any, **__: Any) -> tuple[Kind, str]:
    return "statement", statement._query


def install(asyncpg: Any) -> None:
    patcher, connection, prepared = (
        Patcher(Connection),
        asyncpg.Connection,
        asyncpg.prepared_stmt.PreparedStatement,
    )
    fetchmany = ["fetchmany"] if hasattr(connection, "fetchmany") else []  # Since 0.30.
    patcher.statements(
        connection, "execute", "executemany", "copy_from_query", *_FETCHES, *fetchmany
    )
    # Parsing takes the transaction's snapshot, so it is where the statement's step begins.
    patcher.statements(connection, "prepare", kind="prepare")
    patcher.calls(connection, "copy_to_table", "copy_records_to_table")
    patcher.calls(connection, "copy_from_table", sql="SELECT * FROM a_table -- copy_from_table")
    patcher.calls(connection, "close", "terminate", kind="close")
    for name in ("executemany", *_FETCHES, *fetchmany):
        patcher.described(prepared, name, _prepared)
    for name in _OF_CURSORS:
        patcher.described(asyncpg.cursor.BaseCursor, name, _prepared)
