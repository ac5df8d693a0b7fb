"""Follows the slots of SQLAlchemy's pools that lead to a namespace, on whatever engine.

A pool does not know that the server ended its connection, and the next test would be handed it. So
the reset closes what it can from this side, and engines that outlive a test connect again.
"""

from __future__ import annotations

import asyncio
import logging
import sys
import threading
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any
from unittest.mock import patch
from weakref import WeakKeyDictionary, ref

from sqlalchemy import URL, Connection, Dialect, Engine, Pool, event
from sqlalchemy.pool import ConnectionPoolEntry
from sqlalchemy.util import greenlet_spawn

from storeproof.concurrency.awaitables import run_if_awaitable, running_loop
from storeproof.observe.dispatch import tracked
from storeproof.observe.operations import TrackedConnection

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

KEY = "storeproof"
_following: tuple[PoolSlots, ...] = ()


class PoolSlot:
    """One place in a pool."""

    def __init__(self, record: ConnectionPoolEntry) -> None:
        self.record = record
        self.dialect: Dialect | None = None
        self.thread = threading.current_thread()
        self.loop: asyncio.AbstractEventLoop | None = None
        self.connection: ref[Connection] | None = None
        self.session: ref[Session] | None = None
        self.idle_resets = 0
        self.raw_checkouts = 0
        self.kept: object = None
        """The driver's connection, if it comes from an earlier test."""

    @property
    def holder(self) -> Connection | None:
        return self.connection() if self.connection and self.record.in_use else None

    @property
    def tracked(self) -> TrackedConnection | None:
        dbapi = self.record.dbapi_connection
        return (tracked(self.record.driver_connection) or tracked(dbapi)) if dbapi else None

    @property
    def is_busy(self) -> bool:
        """Whether other code may be inside the driver, where closing could hang or crash."""
        if self.tracked and self.tracked.in_flight:
            return True
        if self.loop is not None:
            return self.loop.is_running() or (self.record.in_use and not self.loop.is_closed())
        elsewhere = self.thread is not threading.current_thread() and self.thread.is_alive()
        return self.record.in_use and (elsewhere or self.holder is None)

    def leak(self) -> str | None:
        connection = self.holder
        if connection is None or self.idle_resets or not connection.in_transaction():
            return None
        default = getattr(connection.dialect, "_on_connect_isolation_level", None)
        if connection.get_execution_options().get("isolation_level", default) == "AUTOCOMMIT":
            return None
        kind = "Session" if self.session and self.session() else "connection"
        place = f", begun at {line}" if (line := self.tracked and self.tracked.began_at) else ""
        return f"a SQLAlchemy {kind}{place}, last used on thread {self.thread.name}"

    def close(self) -> None:
        """Leaves its Connection or Session ready to connect again."""
        connection, session = self.holder, self.session() if self.session else None
        if connection is None:
            self.record.close()
            return
        # After a mere close, the server would free its locks only in its own time.
        with suppress(Exception):
            if self.loop is None:
                connection.connection.rollback()
        with suppress(Exception):
            connection.invalidate()
            if session is not None:
                session.rollback()
            connection.rollback()


class PoolSlots:
    def __init__(self, namespace: str, owns: Callable[[URL], bool]) -> None:
        global _following
        self.namespace = namespace
        self._owns = owns
        self._owned: WeakKeyDictionary[Dialect, bool] = WeakKeyDictionary()
        self._slots: dict[ref[PoolSlot], PoolSlot | None] = {}
        self.keeps_alive = True
        """Keeps dropped engines from garbage collection, so that `end` closes them in order."""
        _listen()
        _following += (self,)

    def offer(self, slot: PoolSlot, engine: Engine) -> None:
        if engine.dialect not in self._owned:
            self._owned[engine.dialect] = self._owns(engine.url)
        if self._owned[engine.dialect]:
            self.add(slot, engine.dialect)

    def add(self, slot: PoolSlot, dialect: Dialect) -> None:
        slot.dialect = dialect
        weak = ref(slot, lambda dead: self._slots.pop(dead, None))
        self._slots[weak] = slot if self.keeps_alive else None

    def _all(self) -> list[PoolSlot]:
        return [slot for weak in self._slots.copy() if (slot := weak())]

    def on(self, dialect: Dialect) -> list[PoolSlot]:
        return [slot for slot in self._all() if slot.dialect is dialect]

    def check_in(self, connection: TrackedConnection) -> Awaitable[None] | None:
        for slot in self._all():
            if slot.holder is not None and slot.tracked is connection:
                if slot.loop:
                    return greenlet_spawn(slot.close)
                slot.close()
        return None

    def end(self, keep: Collection[PoolSlot] = ()) -> tuple[list[str], list[str]]:
        """Describes the transactions that it ended, and those that only the server can end."""
        ended: list[str] = []
        left: list[str] = []
        asynchronous = []
        for slot in self._all():
            leak, busy = slot.leak(), slot.is_busy
            slot.idle_resets += 1
            if slot in keep:
                continue
            if leak:
                (left if busy else ended).append(leak)
                if slot.tracked:
                    slot.tracked.forget_transaction()  # So that it is named only once.
            if slot.record.dbapi_connection is None:
                self._slots.pop(ref(slot), None)
            elif busy:
                slot.record.invalidate(soft=True)
            else:
                self._slots.pop(ref(slot), None)
                if slot.loop is None:
                    slot.close()
                else:
                    asynchronous.append(slot)
        if asynchronous:
            run_if_awaitable(_close_async(asynchronous))
        return ended, left

    def close(self) -> None:
        global _following
        _following = tuple(slots for slots in _following if slots is not self)
        # A pool logs a traceback for each connection whose event loop has been closed.
        quiet: dict[str, Any] = {"handlers": [logging.NullHandler()], "propagate": False}
        with patch.multiple(logging.getLogger("sqlalchemy.pool"), **quiet):
            self.end()


async def _close_async(slots: list[PoolSlot]) -> None:
    for slot in slots:
        await greenlet_spawn(slot.close)


def slot_of(record: ConnectionPoolEntry) -> PoolSlot:
    info: Any = record.record_info
    if KEY not in info:
        info[KEY] = PoolSlot(record)
    slot: PoolSlot = info[KEY]
    return slot


@cache
def _listen() -> None:
    event.listen(Engine, "do_connect", _connecting, insert=True)
    event.listen(Pool, "checkout", _checked_out)
    event.listen(Engine, "engine_connect", _connected)
    event.listen(Engine, "begin", _used)


@cache
def _listen_to_sessions() -> None:
    from sqlalchemy.orm import Session

    @event.listens_for(Session, "after_begin")
    def began(session: Session, transaction: Any, connection: Connection) -> None:
        if slot := _used(connection):
            slot.session = ref(session)


def _connecting(dialect: Dialect, record: ConnectionPoolEntry | None, *arguments: Any) -> None:
    """Finds engines that are used through `raw_connection` alone, which tells no URL."""
    if record is not None:
        slot, address = slot_of(record), repr(arguments)
        slot.raw_checkouts = 0
        for slots in _following:
            if slots.namespace in address:
                slots.add(slot, dialect)


def _checked_out(connection: Any, record: ConnectionPoolEntry, proxy: Any) -> None:
    slot = slot_of(record)
    slot.connection = slot.session = None
    slot.thread, slot.idle_resets = threading.current_thread(), 0
    slot.raw_checkouts += 1
    if slot.dialect is not None and slot.dialect.is_async:
        slot.loop = running_loop()


def _connected(connection: Connection) -> None:
    # Importing the ORM would slow a project that has no use for it.
    if "sqlalchemy.orm" in sys.modules:
        _listen_to_sessions()
    _used(connection)


def _used(connection: Connection) -> PoolSlot | None:
    if connection.closed or connection.invalidated:
        return None
    slot: PoolSlot | None = (connection.connection.record_info or {}).get(KEY)
    if slot is None:
        return None
    slot.thread, slot.idle_resets = threading.current_thread(), 0
    if slot.connection is None:
        slot.connection = ref(connection)
        slot.raw_checkouts -= 1
        slot.loop = running_loop() if connection.dialect.is_async else None
        for slots in _following:
            slots.offer(slot, connection.engine)
    return slot
