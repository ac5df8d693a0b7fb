"""A saver's sync API and its async one, behind the same blocking calls, each with a deadline."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from concurrent import futures
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from storeproof.authoring import submit_to_loop
from storeproof.suites.checkpoints.deadlines import Workers

T = TypeVar("T")
Listing = list[CheckpointTuple]

ENDLESS = 5000
"""No clause stores this many checkpoints."""


@dataclass
class Pause:
    reached: Future[None] = field(default_factory=Future)
    over: Future[None] = field(default_factory=Future)

    def reach(self, *_: object) -> None:
        """Comes after the first item, and again when the listing ends or fails."""
        if not self.reached.done():
            self.reached.set_result(None)


class Api(ABC):
    prefix = ""

    def __init__(self, handle: Any, workers: Workers, deadline: float) -> None:
        self.handle = handle
        # The handle would await whatever a sync method returned, and excuse an async one that
        # returned nothing to await. LangGraph does neither.
        self.saver = handle.__wrapped__
        self.workers = workers
        self.deadline = deadline

    def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """`name` is the sync method's."""
        __tracebackhide__ = True
        method = getattr(self.saver, self.prefix + name)
        return self._wait(self._start(lambda: method(*args, **kwargs)), name)

    def plain(self, what: str, work: Callable[[], T]) -> T:
        """For what has no async form."""
        __tracebackhide__ = True
        return self.workers.wait(self.workers.submit(work), what, self.deadline)

    def listing(self, config: RunnableConfig | None, **options: Any) -> Listing:
        __tracebackhide__ = True
        return self._wait(self._start_listing(config, options, None), "list")

    @contextmanager
    def paused_listing(self, config: RunnableConfig | None) -> Iterator[Listing]:
        """Stops after the first item while the block runs. The list is filled when it ends."""
        pause, found = Pause(), Listing()
        done = self._start_listing(config, {}, pause)
        done.add_done_callback(pause.reach)
        try:
            self._wait(pause.reached, "list")
            yield found
        finally:
            pause.over.set_result(None)
            if pause.reached.done():
                # Its end frees any call that it blocked, before the saver is closed under both.
                futures.wait([done, *self.workers.overdue], self.deadline)
        found += self._wait(done, "list")

    def _wait(self, done: Future[T], name: str) -> T:
        __tracebackhide__ = True
        return self.workers.wait(done, self.prefix + name, self.deadline)

    @abstractmethod
    def _start(self, call: Callable[[], Any]) -> Future[Any]: ...

    @abstractmethod
    def _start_listing(
        self, config: RunnableConfig | None, options: dict[str, Any], pause: Pause | None
    ) -> Future[Listing]:
        """One thread or task reads it all, as a cursor or a lock may belong to that one."""


class SyncApi(Api):
    def _start(self, call: Callable[[], Any]) -> Future[Any]:
        return self.workers.submit(call)

    def _start_listing(
        self, config: RunnableConfig | None, options: dict[str, Any], pause: Pause | None
    ) -> Future[Listing]:
        def read() -> Listing:
            found = Listing()
            for item in self.saver.list(config, **options):
                _add(found, item)
                if pause and len(found) == 1:
                    pause.reach()
                    pause.over.result()
            return found

        return self._start(read)


class AsyncApi(Api):
    prefix = "a"

    def _start(self, call: Callable[[], Awaitable[T]]) -> Future[T]:
        async def on_loop() -> T:
            return await call()

        return submit_to_loop(self.handle, on_loop())

    def _start_listing(
        self, config: RunnableConfig | None, options: dict[str, Any], pause: Pause | None
    ) -> Future[Listing]:
        async def read() -> Listing:
            found = Listing()
            async for item in self.saver.alist(config, **options):
                _add(found, item)
                if pause and len(found) == 1:
                    pause.reach()
                    await asyncio.wrap_future(pause.over)
            return found

        return self._start(read)


APIS: dict[str, type[SyncApi | AsyncApi]] = {"sync": SyncApi, "async": AsyncApi}


def _add(found: Listing, item: CheckpointTuple) -> None:
    found.append(item)
    if len(found) == ENDLESS:
        raise AssertionError(f"a listing went on for {ENDLESS} items, more than were stored")
