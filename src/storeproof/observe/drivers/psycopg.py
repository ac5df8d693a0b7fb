"""psycopg 3. Its sync and async classes share generators, which are therefore the seams."""

import inspect
from collections.abc import Generator
from contextlib import suppress
from functools import wraps
from importlib import import_module
from typing import Any

from storeproof.concurrency.condition import Until
from storeproof.observe.callers import CALLER
from storeproof.observe.locations import Location
from storeproof.observe.operations import (
    MAX_QUERIED_ROWS,
    Kind,
    Operation,
    TrackedConnection,
    params_of,
)
from storeproof.observe.patching import Patcher, replace_method

_IDLE, _ACTIVE, _UNKNOWN = 0, 1, 4


class Connection(TrackedConnection):
    """A connection of psycopg.

    Its own calls block, also on an async connection, so they work from any thread or loop.
    """

    driver = "psycopg"
    family = "postgresql"
    repeatable_methods = ("_execute_gen",)
    is_unsynced = False
    """Under autocommit, a pipeline's statements are one transaction until the next Sync."""

    def __init__(self, raw: Any) -> None:
        super().__init__(raw)
        self.is_async = inspect.iscoroutinefunction(raw.commit)

    @classmethod
    def raw_of(cls, target: Any) -> Any:
        return getattr(target, "_conn", None) or target.connection

    def locate(self) -> list[Location]:
        info = self.raw.info
        return [Location(self.family, info.dbname, info.host, info.port)]

    def is_closed(self) -> bool:
        return bool(self.raw.closed)

    def reports_transaction(self) -> bool:
        raw = self.raw
        if raw._pipeline and (self.is_unsynced or self.has_begun):
            return True
        return raw.pgconn.transaction_status not in (_IDLE, _UNKNOWN)

    def forget_transaction(self) -> None:
        super().forget_transaction()
        self.is_unsynced = False

    def session_from_driver(self) -> int:
        return int(self.raw.info.backend_pid)

    def text_of(self, sql: Any, target: Any) -> str:
        if isinstance(sql, str | bytes):
            return super().text_of(sql, target)
        if hasattr(sql, "interpolations"):  # A template string.
            return "%s".join(sql.strings)
        return str(sql.as_string(self.raw))

    def execute(self, operation: Operation) -> Any:
        __tracebackhide__ = True
        if self.raw._pipeline and operation.kind == "statement":
            self.is_unsynced = self.raw.autocommit
        result = operation.call(operation)
        is_queued = operation.is_step and self.raw._pipeline and isinstance(result, Generator)
        return self._flushed(result) if is_queued else result

    def _flushed(self, queuing: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Flushes a pipeline's statement, so that a wait for a lock comes inside the step."""
        __tracebackhide__ = True
        result = yield from queuing
        yield from self.raw._pipeline._communicate_gen()
        yield from self.raw._pipeline._fetch_gen(flush=True)
        return result

    def can_be_asked(self) -> bool:
        return super().can_be_asked() and not self.raw._pipeline

    def run(self, sql: str) -> Any:
        return self._wait(self.raw._exec_command(sql)).get_value(0, 0).decode()

    def command(self, sql: str) -> Any:
        return self.raw._exec_command(sql)

    def steer(self, sql: str) -> None:
        self._wait(self.command(sql))

    def reopen(self) -> None:
        raw, connect = self.raw, import_module("psycopg").connect
        self._twins = raw.pgconn, connect(raw.info.dsn, password=raw.info.password)
        raw.pgconn, raw._num_transactions = self._twins[1].pgconn, 0
        raw._prepared.clear()

    def query(self, sql: str, values_of: Operation | None = None) -> Any:
        # The application's class of cursor decides how placeholders are written.
        is_plain = values_of is not None and values_of.method == "_execute_gen"
        kind = type(values_of.target) if values_of and is_plain else self.raw.cursor_factory
        cursor = kind(self.raw)
        yield from cursor._execute_gen(sql, *params_of(values_of), prepare=False)
        result = cursor.pgresult
        count, columns = min(result.ntuples, MAX_QUERIED_ROWS), range(result.nfields)
        rows = [[result.get_value(row, at) for at in columns] for row in range(count)]
        return rows, -1 if rows else cursor.rowcount

    def can_repeat(self, operation: Operation) -> bool:
        return super().can_repeat(operation) and not self.raw._pipeline

    def can_hold_commit(self, operation: Operation) -> bool:
        """Says no inside a pipeline, which has a commit already, at its Sync."""
        is_plain = operation.method in ("_execute_gen", "_executemany_gen_no_pipeline")
        return is_plain and self.is_autocommit() and not self.raw._pipeline

    def can_divide(self, operation: Operation) -> bool:
        return not operation.has_options

    def set_rowcount(self, operation: Operation, count: int) -> None:
        operation.target._rowcount = count

    def roll_back(self) -> None:
        raw = self.raw
        if raw._pipeline:
            # The server skips the first if the pipeline has failed.
            for _ in range(2):
                with suppress(raw.Error):
                    self._wait(raw._exec_command(b"ROLLBACK"))
                    self._wait(raw._pipeline._sync_gen())
        elif raw.pgconn.transaction_status == _ACTIVE:
            raw.pgconn.finish()  # In the middle of COPY or a stream.
        elif raw.pgconn.transaction_status != _IDLE:
            self._wait(raw._exec_command(b"ROLLBACK"))

    def interrupt(self) -> None:
        self.raw.cancel()

    def _wait(self, generator: Any) -> Any:
        return import_module("psycopg.waiting").wait(generator, self.raw.pgconn.socket, 0.1)


def _sync(connection: Connection, *_: Any) -> tuple[Kind, str] | None:
    commits = connection.is_unsynced and not connection.has_begun
    return ("commit", "COMMIT") if commits else None


def _end_copy(connection: Connection, copy: Any, exc: Any) -> tuple[Kind, str] | None:
    if not connection.raw.autocommit or connection.has_begun:
        return None
    return ("rollback", "ROLLBACK") if exc else ("commit", "COMMIT")


def _awaiting_pauses(wait: Any) -> Any:
    """Patches `wait` so that an actor can pause.

    psycopg's own `wait` awaits nothing but the socket.
    """

    @wraps(wait)
    def patched(raw: Any, gen: Any, *args: Any, **kwargs: Any) -> Any:
        in_search = CALLER.get().actor is not None
        return (with_pauses if in_search else wait)(raw, gen, *args, **kwargs)

    async def with_pauses(raw: Any, gen: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        error = None
        while type(result := await wait(raw, _to_next_pause(gen, error), *args, **kwargs)) is Until:
            try:
                await result.awaited()
                error = None
            except BaseException as raised:
                error = raised
        return result

    return patched


def _to_next_pause(gen: Any, error: BaseException | None) -> Generator[Any, Any, Any]:
    __tracebackhide__ = True
    try:
        state = gen.throw(error) if error else next(gen)
        while type(state) is not Until:
            state = gen.send((yield state))
    except StopIteration as end:
        return end.value
    return state


def _defining(cls: type, name: str) -> type:
    return next((base for base in cls.__mro__ if name in vars(base)), cls)


def install(psycopg: Any) -> None:
    patcher = Patcher(Connection)
    cursor = _defining(psycopg.Cursor, "_execute_gen")
    patcher.statements(cursor, "_execute_gen", "_stream_send_gen", "_start_copy_gen")
    patcher.statements(cursor, "_executemany_gen_pipeline", "_executemany_gen_no_pipeline")
    patcher.statements(_defining(psycopg.ServerCursor, "_declare_gen"), "_declare_gen")
    patcher.statements(_defining(psycopg.Connection, "_exec_command"), "_exec_command")
    for name in "_sync_gen", "_exit_gen":
        patcher.described(_defining(psycopg.Pipeline, name), name, _sync)
    for copy in psycopg.Copy, psycopg.AsyncCopy:
        patcher.described(copy, "finish", _end_copy)
    for connection in psycopg.Connection, psycopg.AsyncConnection:
        patcher.calls(connection, "close", kind="close")
    replace_method(psycopg.AsyncConnection, "wait", _awaiting_pauses(psycopg.AsyncConnection.wait))
    patcher.fetches(psycopg.Cursor, psycopg.AsyncCursor)
