"""asyncpg."""

from typing import Any

from storeproof.observe.locations import Location
from storeproof.observe.operations import Kind, Operation, TrackedConnection
from storeproof.observe.patching import Tap, note_rows

_FETCHES = ("fetch", "fetchrow", "fetchval")


class Connection(TrackedConnection):
    driver = "asyncpg"
    family = "postgresql"
    is_async = True
    takes_varargs = True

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
        """An interceptor has replaced the SQL of a prepared statement, which may be in a cache."""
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
    tap, connection, prepared = (
        Tap(Connection),
        asyncpg.Connection,
        asyncpg.prepared_stmt.PreparedStatement,
    )
    fetchmany = ["fetchmany"] if hasattr(connection, "fetchmany") else []  # Since 0.30.
    tap.statements(connection, "execute", "executemany", "copy_from_query", *_FETCHES, *fetchmany)
    # Parsing takes the transaction's snapshot, so it is where the statement's step begins.
    tap.statements(connection, "prepare", kind="prepare")
    tap.calls(connection, "copy_to_table", "copy_records_to_table")
    tap.calls(connection, "copy_from_table", sql="SELECT * FROM a_table -- copy_from_table")
    tap.calls(connection, "close", "terminate", kind="close")
    for name in ("executemany", *_FETCHES, *fetchmany):
        tap.described(prepared, name, _prepared)
    for name in "_bind", "_bind_exec":
        tap.described(asyncpg.cursor.BaseCursor, name, _prepared)
