"""A pool for an engine that is used from many event loops.

A connection belongs to the loop that opened it, and can be closed cleanly only while that runs. So
connections are kept only on loops that say when they end: on any other, each use opens a new one.
"""

from asyncio import AbstractEventLoop
from functools import cached_property

from sqlalchemy import NullPool
from sqlalchemy.pool import ConnectionPoolEntry
from sqlalchemy.util import greenlet_spawn

from storeproof.concurrency.awaitables import running_loop
from storeproof.concurrency.loop import EXIT_STACKS

MAX_IDLE = 5
_LOOP = "storeproof.loop"


class LoopPool(NullPool):
    @cached_property
    def _idle(self) -> dict[AbstractEventLoop | None, list[ConnectionPoolEntry]]:
        return {}

    def _do_get(self) -> ConnectionPoolEntry:
        loop = running_loop()
        if loop in EXIT_STACKS and loop not in self._idle:
            self._idle[loop] = []
            EXIT_STACKS[loop].push_async_callback(self._close_idle, loop)
        record = self._idle[loop].pop() if self._idle.get(loop) else super()._do_get()
        if record.record_info is not None:
            record.record_info[_LOOP] = loop
        return record

    def _do_return_conn(self, record: ConnectionPoolEntry) -> None:
        loop = (record.record_info or {}).pop(_LOOP, None)
        if loop in self._idle and loop is running_loop() and len(self._idle[loop]) < MAX_IDLE:
            self._idle[loop].append(record)
        else:
            super()._do_return_conn(record)

    async def _close_idle(self, loop: AbstractEventLoop | None) -> None:
        for record in self._idle.pop(loop):
            await greenlet_spawn(record.close)
