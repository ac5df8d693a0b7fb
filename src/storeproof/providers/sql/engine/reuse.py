"""`db.engine` and `db.async_engine`: new to each test, without the price of new ones.

An engine's connections and compiled statements are worth several tests' time. So it is kept for as
long as tests only use it, and is replaced after one that alters it.
"""

from __future__ import annotations

import inspect
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sqlalchemy import Engine, QueuePool, create_engine, event
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.pool import ConnectionPoolEntry

from storeproof.concurrency.awaitables import run_if_awaitable
from storeproof.observe.dispatch import tracked
from storeproof.providers.sql.engine.async_drivers import create_async
from storeproof.providers.sql.engine.pool_slots import KEY, PoolSlot, PoolSlots, slot_of
from storeproof.providers.sql.provider import SqlProvider

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine


POOL_SIZE = 8
OVERFLOW = 24
SPARE_RESETS = 20
"""How many tests a connection that none of them uses is kept for."""
_ON_CONNECT = ("connect", "first_connect", "do_connect")
_ABSENT = object()


class EngineSnapshot:
    """An engine's listeners and settings, at one time."""

    def __init__(self, engine: Engine) -> None:
        self._parts: list[Any] = [engine, engine.pool, engine.dialect]
        self._events = [
            (part.dispatch, one.name)
            for part in self._parts
            for one in part.dispatch._event_descriptors
        ]
        self._connect_events = [one for one in self._events if one[1] in _ON_CONNECT]
        self._listeners = _listeners(self._events)
        self._connect_listeners = _listeners(self._connect_events)
        self._attributes = [dict(vars(part)) for part in self._parts]

    def is_unchanged(self) -> bool:
        for part, before in zip(self._parts, self._attributes, strict=True):
            now = vars(part)
            if now == before:
                continue
            if before.keys() - now.keys():
                return False
            for name, value in now.items():
                if before.get(name, _ABSENT) is not value and not _is_routine_change(part, name):
                    return False
            before.update(now)
        return self._listeners == _listeners(self._events)

    def connects_alike(self) -> bool:
        return self._connect_listeners == _listeners(self._connect_events)


def _listeners(events: list[tuple[object, str]]) -> list[object]:
    """Gives the instance's own listeners, without those on its class."""
    return [tuple(getattr(dispatch, name).listeners) for dispatch, name in events]


def _is_routine_change(part: object, name: str) -> bool:
    """Says whether an attribute changes in ordinary use.

    SQLAlchemy counts and memoises in attributes, and a patch of ours may be there too.
    """
    return (
        name in ("_overflow", "_has_events")
        or hasattr(inspect.getattr_static(type(part), name, None), "fget")
        or type(vars(part)[name]).__module__.startswith("storeproof.")
    )


class Engines:
    def __init__(self, provider: SqlProvider, namespace: str, slots: PoolSlots) -> None:
        self._provider = provider
        self._namespace = namespace
        self._slots = slots
        self._lock = threading.RLock()
        self._sync: tuple[Engine, EngineSnapshot] | None = None
        self._async: tuple[AsyncEngine, EngineSnapshot] | None = None

    @property
    def sync(self) -> Engine:
        with self._lock:
            self._sync = self._sync or self._create()
            return self._sync[0]

    @property
    def asynchronous(self) -> AsyncEngine:
        with self._lock:
            self._async = self._async or self._create_async()
            return self._async[0]

    def keep(self, renew: Callable[[Any, bool], bool]) -> list[PoolSlot]:
        """The connections that the next test may have, each made as new by `renew`."""
        if self._async and not self._async[1].is_unchanged():
            self._async = None
        if self._sync is None:
            return []
        engine, snapshot = self._sync
        slots = self._slots.on(engine.dialect)
        if not snapshot.is_unchanged() or any(slot.record.in_use for slot in slots):
            self._sync = None
            return []
        kept: list[PoolSlot] = []
        for slot in sorted(slots, key=lambda slot: slot.idle_resets):
            record = slot.record
            record.info.clear()
            if record.record_info and len(record.record_info) > 1:
                record.record_info.clear()
                record.record_info[KEY] = slot
            if record.dbapi_connection is None or (kept and slot.idle_resets > SPARE_RESETS):
                continue
            connection = tracked(record.dbapi_connection)
            needs_reconnect = slot.raw_checkouts > 0 or bool(
                connection and connection.needs_reconnect
            )
            if renew(record.dbapi_connection, needs_reconnect):
                slot.kept = record.dbapi_connection
                kept.append(slot)
        return kept

    def forget(self) -> None:
        """Lets go of the engines.

        Whoever still has one of the engines can go on using it, as an engine of their own.
        """
        self._sync = self._async = None

    def _create(self) -> tuple[Engine, EngineSnapshot]:
        engine = create_engine(
            self._provider.engine_url(self._namespace),
            connect_args=self._provider.connect_args(),
            poolclass=QueuePool,
            pool_size=POOL_SIZE,
            max_overflow=OVERFLOW,
            pool_use_lifo=True,
        )
        _set_pragmas(engine)
        # The dialect fills in its own attributes on the first connection.
        with engine.connect() as first:
            slot: PoolSlot = (first.connection.record_info or {})[KEY]
        slot.kept = slot.record.dbapi_connection
        if engine.name == "sqlite":
            slot.close()
        process = os.getpid()

        @event.listens_for(engine, "checkout", insert=True)
        def reconnect(connection: Any, record: Any, proxy: Any) -> None:
            if slot_of(record).kept is not connection:
                return
            if os.getpid() != process:
                record.dbapi_connection = proxy.dbapi_connection = None
                raise DisconnectionError("The connection is the parent process's.")
            if not snapshot.connects_alike():
                raise DisconnectionError("A new `connect` listener has not seen this connection.")

        snapshot = EngineSnapshot(engine)
        return engine, snapshot

    def _create_async(self) -> tuple[AsyncEngine, EngineSnapshot]:
        engine = create_async(self._provider, self._namespace)
        _set_pragmas(engine.sync_engine)

        async def connect() -> None:
            async with engine.connect():
                pass

        # The first connection takes an asyncio lock, which two loops cannot wait on together.
        run_if_awaitable(connect())
        return engine, EngineSnapshot(engine.sync_engine)


def _set_pragmas(engine: Engine) -> None:
    if engine.name != "sqlite":
        return

    @event.listens_for(engine, "connect")
    def connected(connection: Any, record: ConnectionPoolEntry) -> None:
        cursor = connection.cursor()
        cursor.execute("PRAGMA foreign_keys = ON")
        # Only a power cut could show that commits skip the disk's flush. Saying so needs a read
        # lock, for which merely connecting must not wait.
        cursor.execute("PRAGMA busy_timeout")
        (timeout,) = cursor.fetchone()
        cursor.execute("PRAGMA busy_timeout = 0")
        with suppress(engine.dialect.loaded_dbapi.Error):
            cursor.execute("PRAGMA synchronous = OFF")
        cursor.execute(f"PRAGMA busy_timeout = {timeout}")
        cursor.close()
