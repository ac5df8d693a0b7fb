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
from storeproof.observe.operations import Kind, Operation, TrackedConnection
from storeproof.observe.patching import Tap, replace_method

_IDLE, _ACTIVE, _UNKNOWN = 0, 1, 4


class Connection(TrackedConnection):
    """Its own calls block, also on an async connection, so they work from any thread or loop."""

    driver = "psycopg"
    family = "postgresql"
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
        """Otherwise a wait for a lock would come outside the step."""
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

    def can_hold_commit(self, operation: Operation) -> bool:
        """A pipeline has a commit already, at its Sync."""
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
    """psycopg's own `wait` awaits nothing but the socket."""

    @wraps(wait)
    def tapped(raw: Any, gen: Any, *args: Any, **kwargs: Any) -> Any:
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

    return tapped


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
    tap = Tap(Connection)
    cursor = _defining(psycopg.Cursor, "_execute_gen")
    tap.statements(cursor, "_execute_gen", "_stream_send_gen", "_start_copy_gen")
    tap.statements(cursor, "_executemany_gen_pipeline", "_executemany_gen_no_pipeline")
    tap.statements(_defining(psycopg.ServerCursor, "_declare_gen"), "_declare_gen")
    tap.statements(_defining(psycopg.Connection, "_exec_command"), "_exec_command")
    for name in "_sync_gen", "_exit_gen":
        tap.described(_defining(psycopg.Pipeline, name), name, _sync)
    for copy in psycopg.Copy, psycopg.AsyncCopy:
        tap.described(copy, "finish", _end_copy)
    for connection in psycopg.Connection, psycopg.AsyncConnection:
        tap.calls(connection, "close", kind="close")
    replace_method(psycopg.AsyncConnection, "wait", _awaiting_pauses(psycopg.AsyncConnection.wait))
    tap.fetches(psycopg.Cursor, psycopg.AsyncCursor)
