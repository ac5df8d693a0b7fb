"""Runs a statement beside the application's own, on its connection, and takes it back."""

import re
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from storeproof.observe.errors import is_unreadable
from storeproof.observe.operations import Operation, Sending

MAX_ROWS = 5000
_SINGLE = ("execute", "_execute_gen", "fetch", "fetchrow", "fetchval", "_execute_fetchall")
_SAVEPOINT = "storeproof_mutant"
_BOUND_THE_WAIT = {
    # A wider filter may meet a row that another connection of the same test has locked.
    "postgresql": "SELECT set_config('lock_timeout', '1s', true), "
    "set_config('statement_timeout', '5s', true)",
    "mysql": "SET @storeproof_wait = @@innodb_lock_wait_timeout, innodb_lock_wait_timeout = 1",
}


class Answer(NamedTuple):
    rows: list[str] = []
    changed: int = -1
    table: list[str] = []
    error: str = ""
    is_invalid: bool = False

    @property
    def is_whole(self) -> bool:
        return max(len(self.rows), len(self.table)) < MAX_ROWS


def can_probe(operation: Operation) -> bool:
    connection = operation.connection
    return (
        connection.family in ("sqlite", "postgresql", "mysql")
        and operation.method in _SINGLE
        and connection.can_be_probed
        and not (connection.has_failed or connection.has_locked_tables)
        and not operation.statement.calls_functions
        and not (connection.driver == "psycopg" and connection.raw._pipeline)
    )


def probe(operation: Operation, sql: str, table: str) -> Generator[Any, Any, Answer]:
    """What `sql` gives with the operation's values, and what `table` then holds."""
    family, is_read = operation.connection.family, operation.statement.effect == "read"
    # Only PostgreSQL loses its transaction to a query that fails.
    undo = [] if is_read and family != "postgresql" else (yield from begin(operation))
    try:
        if undo and family in _BOUND_THE_WAIT:
            yield _query(operation, _BOUND_THE_WAIT[family])
            undo += ["SET innodb_lock_wait_timeout = @storeproof_wait"] * (family == "mysql")
        rows, count = yield _query(operation, sql, has_values=True)
        held = (yield _query(operation, f"SELECT * FROM {table}"))[0] if table else []
        answer = Answer(rows, count, sorted(held))
    except Exception as error:
        answer = Answer(error=type(error).__name__, is_invalid=is_unreadable(error))
    yield from finish(operation, undo)
    return answer


def begin(operation: Operation) -> Generator[Any, Any, list[str]]:
    """Gives the statements that take back whatever is sent after this."""
    connection = operation.connection
    if connection.family != "sqlite" and connection.is_autocommit():
        if not (connection.has_transaction() or connection.reports_transaction()):
            yield _query(operation, "BEGIN")
            if connection.is_autocommit():  # psycopg2 leaves it, inside `with connection`.
                return ["ROLLBACK"]
    yield _query(operation, f"SAVEPOINT {_SAVEPOINT}")
    return [f"ROLLBACK TO SAVEPOINT {_SAVEPOINT}", f"RELEASE SAVEPOINT {_SAVEPOINT}"]


def finish(operation: Operation, undo: list[str]) -> Sending:
    connection = operation.connection
    for sql in undo:
        # This keeps the id of an inserted row for the application.
        is_mysql = connection.driver in ("pymysql", "aiomysql")
        yield partial(connection.command, sql) if is_mysql else _query(operation, sql)
        if sql == "ROLLBACK":
            connection.forget_transaction()


def _query(operation: Operation, sql: str, has_values: bool = False) -> Callable[[], Any]:
    """A call that gives the rows, as text, and the count of those changed."""
    connection: Any = operation.connection
    values = [operation.params] if has_values and operation.params is not None else []
    if connection.driver == "asyncpg":
        return partial(_on_asyncpg, connection.raw, sql, operation.arguments if has_values else ())
    if connection.driver == "psycopg":
        return partial(_on_psycopg, operation, sql, values)
    if connection.driver == "aiomysql":
        return partial(_on_aiomysql, connection.raw, sql, values)
    if connection.driver == "aiosqlite":
        return partial(connection.on_worker, partial(_on_cursor, connection.sqlite, sql, values))
    return partial(_on_cursor, connection.raw, sql, values)


def _texts(rows: Any) -> list[str]:
    """A driver's own row or binary value may show only its address."""
    return [
        repr([bytes(v) if isinstance(v, memoryview) else v for v in _values(row)])
        for row in islice(rows, MAX_ROWS)
    ]


def _values(row: Any) -> Any:
    return row.values() if isinstance(row, dict) else row


def _on_cursor(raw: Any, sql: str, values: list[Any]) -> tuple[list[str], int]:
    with closing(raw.cursor()) as cursor:
        if hasattr(cursor, "row_factory") and hasattr(raw, "in_transaction"):
            cursor.row_factory = None  # Of sqlite3.
        cursor.execute(sql, *values)
        rows = _texts(cursor.fetchmany(MAX_ROWS)) if cursor.description else []
        return rows, -1 if rows else cursor.rowcount


def _on_psycopg(operation: Operation, sql: str, values: list[Any]) -> Any:
    target, raw = operation.target, operation.connection.raw
    is_plain = operation.method == "_execute_gen"
    cursor = (type(target) if is_plain else raw.cursor_factory)(raw)
    yield from cursor._execute_gen(sql, *values, prepare=False)
    result = cursor.pgresult
    columns = range(result.nfields)
    rows = ([result.get_value(row, at) for at in columns] for row in range(result.ntuples))
    return _texts(rows), -1 if result.ntuples else cursor.rowcount


async def _on_asyncpg(raw: Any, sql: str, values: tuple[Any, ...]) -> tuple[list[str], int]:
    if not values and re.match(r"BEGIN|SAVEPOINT|ROLLBACK|RELEASE", sql):
        await raw.execute(sql)
        return [], -1
    statement = await raw.prepare(sql)
    rows, count = _texts(await statement.fetch(*values)), statement.get_statusmsg().split()[-1]
    return rows, int(count) if count.isdigit() and not rows else -1


async def _on_aiomysql(raw: Any, sql: str, values: list[Any]) -> tuple[list[str], int]:
    async with raw.cursor() as cursor:
        await cursor.execute(sql, *values)
        rows = _texts(await cursor.fetchall()) if cursor.description else []
        return rows, -1 if rows else cursor.rowcount
