"""A pool for an engine that is used from many event loops.

A connection belongs to the loop that opened it, and can be closed cleanly only while that runs. So
connections are kept only on loops that say when they end: on any other, each use opens a new one.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sqlalchemy import NullPool, Pool
from sqlalchemy.pool import ConnectionPoolEntry
from sqlalchemy.util import greenlet_spawn

from storeproof.concurrency.awaitables import running_loop

MAX_IDLE = 5
_LOOP = "storeproof.loop"
_idle: dict[asyncio.AbstractEventLoop | None, dict[Pool, list[ConnectionPoolEntry]]] = {}


@asynccontextmanager
async def keeping_connections() -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    _idle[loop] = defaultdict(list)
    try:
        yield
    finally:
        for records in _idle.pop(loop).values():
            for record in records:
                await greenlet_spawn(record.close)


class LoopPool(NullPool):
    def _do_get(self) -> ConnectionPoolEntry:
        loop = running_loop()
        records = _idle[loop][self] if loop in _idle else []
        record = records.pop() if records else super()._do_get()
        if record.record_info is not None:
            record.record_info[_LOOP] = loop
        return record

    def _do_return_conn(self, record: ConnectionPoolEntry) -> None:
        loop = (record.record_info or {}).pop(_LOOP, None)
        if loop in _idle and loop is running_loop() and len(_idle[loop][self]) < MAX_IDLE:
            _idle[loop][self].append(record)
        else:
            super()._do_return_conn(record)
