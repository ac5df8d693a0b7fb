"""`redirect`: gives each SQLAlchemy engine on a scratch SQLite database one on the provider.

An engine in memory gets an empty database of its own, which is emptied again by `dispose`. Engines
on one file share a database, which is emptied when the file is deleted. A database is used again
once its engines have been collected, since a suite may make an engine for every test.
"""

import gc
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import wraps
from itertools import count
from typing import Any
from weakref import WeakSet

from sqlalchemy import URL, Engine, SingletonThreadPool, StaticPool, event, make_url

from storeproof import realtime
from storeproof.observe.callers import is_cache, is_connection_set_up, is_other_tool, source_line
from storeproof.observe.dispatch import Send, is_own_work, own_work
from storeproof.observe.guard.access import KnownDatabases
from storeproof.observe.guard.scratch import CLOCK_TICK_SECONDS
from storeproof.observe.locations import location_of
from storeproof.observe.operations import Operation, Sending
from storeproof.problems import StoreproofError
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.sql.engine.loop_pool import LoopPool

COLLECT_AT = 4
"""With this many databases in use, dropped engines are collected before another is created."""
MAX_DATABASES = 12
"""Each holds connections. Past this many, an earlier test's engine that is idle loses its own."""
_SHORT_WAITS = {
    # SQLite gives up after five seconds, where a server would wait for ever.
    "postgresql": "SET lock_timeout = '10s'",
    "mysql": "SET lock_wait_timeout = 10, innodb_lock_wait_timeout = 10",
    "mariadb": "SET lock_wait_timeout = 10, innodb_lock_wait_timeout = 10",
    "mssql": "SET LOCK_TIMEOUT 10000",
}
_OF_SQLITE = ("connect_args", "native_datetime")
_OF_A_POOL = ("pool_size", "max_overflow", "pool_timeout", "pool_use_lifo")


@dataclass(eq=False)
class _StandIn:
    """The provider's database that stands for one of SQLite's."""

    namespace: Namespace
    name: str
    """The file, or the name of a shared database in memory. Blank for one engine's own."""
    test: str | None
    """The test that last used it."""
    last_use: int
    engines: WeakSet[Engine] = field(default_factory=WeakSet)
    is_pending: bool = True
    """Whether its first engine is still being made."""
    is_stale: bool = False
    is_lost: bool = False


class Redirect:
    def __init__(
        self,
        databases: KnownDatabases,
        lend: Callable[[], Namespace],
        current_test: Callable[[], str | None],
    ) -> None:
        self._databases = databases
        self._lend = lend
        self._current_test = current_test
        self._stand_ins: list[_StandIn] = []
        self._placeholders: set[str] = set()
        self._started_at = realtime.timestamp() - CLOCK_TICK_SECONDS
        self._uses = count()
        self._lock = threading.RLock()

    def install(self) -> None:
        """Patches the one method through which every `create_engine` passes its URL, for good."""
        usual = URL._instantiate_plugins

        @wraps(usual)
        def with_redirect(url: URL, options: dict[str, Any]) -> Any:
            __tracebackhide__ = True
            url, plugins, options = usual(url, options)
            if (name := self._scratch_name(url, options)) is None:
                return url, plugins, options
            with self._lock, own_work():
                stand_in = self._take(name)
                url = _moved(url, options, stand_in)
            return url, [*plugins, _Plugin(lambda engine: self._adopt(engine, stand_in))], options

        URL._instantiate_plugins = with_redirect  # type: ignore[method-assign,assignment]

    def __call__(self, send: Send, operation: Operation) -> Sending:
        """Leaves out a PRAGMA with which a listener prepares what it takes for SQLite."""
        __tracebackhide__ = True
        is_on_a_server = operation.connection.family != "sqlite"
        if operation.statement.verb == "PRAGMA" and is_on_a_server and is_connection_set_up():
            namespace = self._databases.of_connection(operation.connection).namespace
            if any(one.namespace is namespace for one in self._stand_ins):
                operation.sql = "SELECT 1 FROM (SELECT 1 AS one) t WHERE 1 = 0"
        return send(operation)

    def _scratch_name(self, url: URL, options: dict[str, Any]) -> str | None:
        """Gives the name of the empty scratch database that the engine is for, or else None."""
        if url.get_backend_name() != "sqlite" or is_own_work():
            return None
        if any(options.get(name) for name in ("creator", "async_creator", "pool", "module")):
            return None
        if is_cache(source_line()) or is_other_tool():
            return None
        location = location_of(url)
        if not (path := location.database):
            is_shared = "shared" in (url.query.get("cache"), *(url.database or "").split("="))
            return f"memory:{url.database}" if is_shared else ""
        kind = self._databases.of(location).kind
        if not os.path.exists(path) or not (found := os.stat(path)).st_size:
            return path if kind in ("scratch", "foreign") else None
        # Content that this process put there, such as a copy of sample data, has no equal on the
        # provider. Older content is only left from the tests of another provider or run.
        is_left_over = found.st_ctime < self._started_at
        return path if kind == "scratch" and is_left_over else None

    def close(self) -> None:
        """Removes the empty files that stood in for databases."""
        for path in self._placeholders:
            with suppress(OSError), own_work():
                if not os.path.getsize(path):
                    os.remove(path)

    def _take(self, name: str) -> _StandIn:
        for one in self._stand_ins if name else ():
            if one.name == name:
                # A database in memory ends with its last connection.
                one.is_stale |= not os.path.isabs(name) and not one.engines
                one.is_pending = True
                return one
        namespace = self._free_namespace() or self._lend()
        self._stand_ins.append(_StandIn(namespace, name, self._current_test(), next(self._uses)))
        return self._stand_ins[-1]

    def _free_namespace(self) -> Namespace | None:
        """Takes back a database that no engine needs any more, and empties it."""
        if len(self._stand_ins) >= COLLECT_AT and not any(map(_is_unused, self._stand_ins)):
            gc.collect()
        free = list(filter(_is_unused, self._stand_ins))
        if not free and len(self._stand_ins) >= MAX_DATABASES:
            # One that was made at import, or by a wider fixture, may be needed by any later test.
            free = [one for one in self._stand_ins if one.test not in (None, self._current_test())]
        if not free:
            return None
        oldest = min(free, key=lambda one: one.last_use)
        self._stand_ins.remove(oldest)
        oldest.is_lost = True
        _empty(oldest.namespace)
        return oldest.namespace

    def _adopt(self, engine: Engine, stand_in: _StandIn) -> None:
        stand_in.engines.add(engine)
        stand_in.is_pending = False
        is_file = os.path.isabs(stand_in.name)

        def before_connect(*_: Any) -> None:
            __tracebackhide__ = True
            _refuse_if_lost(stand_in)
            with self._lock:
                if is_file and not os.path.exists(stand_in.name):
                    open(stand_in.name, "ab").close()  # The suite may look for it, or delete it.
                    self._placeholders.add(stand_in.name)
                    stand_in.is_stale = True
                if stand_in.is_stale:
                    stand_in.is_stale = False
                    _empty(stand_in.namespace)

        def after_connect(connection: Any, _: Any) -> None:
            if sql := _SHORT_WAITS.get(engine_name):
                with own_work():
                    connection.cursor().execute(sql)
                    connection.commit()

        def on_use(*_: Any) -> None:
            __tracebackhide__ = True
            _refuse_if_lost(stand_in)
            stand_in.last_use = next(self._uses)
            if stand_in.test is not None:
                stand_in.test = self._current_test()

        def on_dispose(_: Engine) -> None:
            stand_in.is_stale |= not is_file and len(stand_in.engines) == 1

        engine_name = engine.dialect.name
        event.listen(engine, "do_connect", before_connect)
        event.listen(engine, "connect", after_connect)
        event.listen(engine, "checkout", on_use)
        event.listen(engine, "engine_disposed", on_dispose)


class _Plugin:
    """The part of SQLAlchemy's `CreateEnginePlugin` that is called once the URL is settled."""

    def __init__(self, engine_created: Callable[[Engine], None]) -> None:
        self.engine_created = engine_created

    def handle_dialect_kwargs(self, *_: object) -> None:
        return None

    def handle_pool_kwargs(self, *_: object) -> None:
        return None


def _moved(url: URL, options: dict[str, Any], stand_in: _StandIn) -> URL:
    """Gives the provider's URL, and takes what only SQLite understands out of `options`."""
    is_async = url.get_dialect().is_async
    for name in (*_OF_SQLITE, *(_OF_A_POOL if is_async else ())):
        options.pop(name, None)
    moved = make_url(stand_in.namespace.async_url if is_async else stand_in.namespace.url)
    if is_async:
        # In memory, all sessions share one connection, and none waits for another's locks. Like
        # aiosqlite's, psycopg's connection serves any event loop. Other drivers' serve only one.
        is_shared = not stand_in.name and options.get("poolclass", StaticPool) is StaticPool
        is_on_psycopg = moved.get_driver_name() == "psycopg"
        options["poolclass"] = StaticPool if is_shared and is_on_psycopg else LoopPool
    elif not stand_in.name and options.get("poolclass") is not StaticPool:
        options.setdefault("poolclass", SingletonThreadPool)  # As SQLite in memory has.
    return moved


def _is_unused(one: _StandIn) -> bool:
    """Says whether no engine can reach it. A file outlives its engines, until it is deleted."""
    has_file = os.path.isabs(one.name) and os.path.exists(one.name)
    return not (one.engines or one.is_pending or has_file)


@own_work()
def _empty(namespace: Namespace) -> None:
    if not namespace.is_kept:
        namespace.reset()
    if namespace.is_kept or namespace.needs_build:
        namespace.build(lambda: None)


def _refuse_if_lost(stand_in: _StandIn) -> None:
    __tracebackhide__ = True
    if stand_in.is_lost:
        raise StoreproofError(
            "in-use",
            f"This engine's database was given to another, since more than {MAX_DATABASES} "
            "redirected engines were alive and this one had been idle the longest.",
            "Make an engine that several tests share in a fixture of a wider scope, or at import.",
        )
