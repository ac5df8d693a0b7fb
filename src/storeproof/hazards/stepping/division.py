"""Divides one call on a driver into several steps, where a server lets others run inside it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

from storeproof.observe.dispatch import Send
from storeproof.observe.operations import Operation, Sending

AsStep = Callable[[Send, Operation], Sending]

MAX_ROWS_SENT_SINGLY = 6
_HOLDABLE = ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE")


def divided(
    as_step: AsStep, send: Send, operation: Operation, note_limit: Callable[[str], None]
) -> Sending:
    """Sends an operation as several steps.

    A batch goes in parts. A write under autocommit gets a transaction, and so a commit.
    """
    __tracebackhide__ = True
    connection, statement = operation.connection, operation.statement
    writes = statement.effect == "write" or (statement.effect == "lock" and statement.uses_tables)
    may_hold = writes and statement.verb in _HOLDABLE and not statement.is_several

    def end(sql: str) -> Sending:
        connection.held_for = None
        try:
            yield partial(connection.command, sql)
        finally:
            connection.forget_transaction()

    def send_held(operation: Operation) -> Sending:
        __tracebackhide__ = True
        if connection.held_for not in (None, operation):
            yield from end("COMMIT")  # Another thread shares the connection.
        if may_hold and not connection.has_transaction() and connection.can_hold_commit(operation):
            yield partial(connection.command, "BEGIN")
            if connection.is_autocommit():
                connection.held_for, connection.has_begun = operation, True
        try:
            yield from send(operation)
        except Exception:
            if connection.held_for is operation:
                with suppress(Exception):
                    yield from end("ROLLBACK")
            raise
        if operation.durable and not connection.reports_busy and not statement.is_ddl:
            note_limit("a write under autocommit was one step with its commit")

    def commit(_: Operation) -> Any:
        is_held, connection.held_for = connection.held_for is operation, None
        return connection.command("COMMIT") if is_held else None

    try:
        if writes and "many" in operation.method:
            yield from _in_parts(partial(as_step, send_held), operation, note_limit)
        else:
            yield from as_step(send_held, operation)
        if connection.held_for is operation:
            yield from as_step(send, Operation("commit", connection, "COMMIT", None, None, commit))
    except BaseException as error:
        if connection.held_for is operation and not isinstance(error, GeneratorExit):
            with suppress(Exception):
                yield from end("ROLLBACK")
        raise


def _in_parts(send: Send, operation: Operation, note_limit: Callable[[str], None]) -> Sending:
    __tracebackhide__ = True
    connection = operation.connection
    if not isinstance(operation.params, Iterable) or not connection.can_divide(operation):
        yield from send(operation)
        is_one_row = isinstance(operation.params, list | tuple) and len(operation.params) < 2
        # SQLite has one writer at a time, who holds the lock until the commit.
        if not is_one_row and not (connection.reports_busy and connection.is_open):
            note_limit("a batch was one step")
        return
    rows = list(operation.params)
    cuts = list(range(len(rows) + 1)) if rows else [0, 0]
    if len(rows) > MAX_ROWS_SENT_SINGLY:
        cuts = [0, 1, len(rows) // 2, len(rows) - 1, len(rows)]
        note_limit(f"a batch of more than {MAX_ROWS_SENT_SINGLY} rows was divided in 3 places only")
    counts = []
    for first, last in pairwise(cuts):
        operation.params = rows[first:last]
        yield from send(operation)
        counts.append(operation.rowcount)
    if min(counts) >= 0:
        connection.set_rowcount(operation, sum(counts))
