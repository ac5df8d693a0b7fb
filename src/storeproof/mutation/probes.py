"""Runs a statement beside the application's own, on its connection, and takes it back."""

from collections.abc import Generator
from functools import partial
from typing import Any, NamedTuple

from storeproof.observe.errors import is_unreadable
from storeproof.observe.operations import MAX_QUERIED_ROWS, Operation, Sending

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
        return max(len(self.rows), len(self.table)) < MAX_QUERIED_ROWS


def can_probe(operation: Operation) -> bool:
    connection = operation.connection
    return (
        connection.family in ("sqlite", "postgresql", "mysql")
        and connection.can_repeat(operation)
        and not operation.statement.calls_functions
    )


def probe(operation: Operation, sql: str, table: str) -> Generator[Any, Any, Answer]:
    """Runs `sql` with the operation's values, and takes it back.

    It gives the result, and what `table` held meanwhile.
    """
    family, is_read = operation.connection.family, operation.statement.effect == "read"
    query = operation.connection.query
    # Only PostgreSQL loses its transaction to a query that fails.
    undo = [] if is_read and family != "postgresql" else (yield from begin(operation))
    try:
        if undo and family in _BOUND_THE_WAIT:
            yield partial(query, _BOUND_THE_WAIT[family])
            if family == "mysql":
                undo.append("SET innodb_lock_wait_timeout = @storeproof_wait")
        rows, count = yield partial(query, sql, operation)
        held = (yield partial(query, f"SELECT * FROM {table}"))[0] if table else []
        answer = Answer(_texts(rows), count, sorted(_texts(held)))
    except Exception as error:
        answer = Answer(error=type(error).__name__, is_invalid=is_unreadable(error))
    yield from finish(operation, undo)
    return answer


def begin(operation: Operation) -> Generator[Any, Any, list[str]]:
    """Gives the statements that take back whatever is sent after this."""
    connection = operation.connection
    if connection.family != "sqlite" and connection.is_autocommit():
        if not (connection.has_transaction() or connection.reports_transaction()):
            yield partial(connection.query, "BEGIN")
            if connection.is_autocommit():  # psycopg2 leaves it, inside `with connection`.
                return ["ROLLBACK"]
    yield partial(connection.query, f"SAVEPOINT {_SAVEPOINT}")
    return [f"ROLLBACK TO SAVEPOINT {_SAVEPOINT}", f"RELEASE SAVEPOINT {_SAVEPOINT}"]


def finish(operation: Operation, undo: list[str]) -> Sending:
    connection = operation.connection
    for sql in undo:
        yield partial(connection.undo, sql)
        if sql == "ROLLBACK":
            connection.forget_transaction()


def _texts(rows: Any) -> list[str]:
    """Turns rows into text that compares by value, which a driver's own objects may not."""
    return [
        repr([bytes(v) if isinstance(v, memoryview) else v for v in _values(row)]) for row in rows
    ]


def _values(row: Any) -> Any:
    return row.values() if isinstance(row, dict) else row
