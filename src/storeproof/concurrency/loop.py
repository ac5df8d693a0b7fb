"""An event loop on a thread of its own."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable
from concurrent.futures import Future, InvalidStateError
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar

from storeproof.concurrency.threads import DaemonExecutor, start_daemon
from storeproof.problems import StoreproofError
from storeproof.systems import new_event_loop

T = TypeVar("T")
Job = tuple[Awaitable[Any], Future[Any]]
STOP_SECONDS = 3.0
EXIT_STACKS: dict[asyncio.AbstractEventLoop | None, AsyncExitStack] = {}
"""For the loop of each LoopThread, what is to be closed on it before it ends."""


class LoopThread:
    """Runs awaitables for other threads. Each keeps its caller's context variables."""

    def __init__(self) -> None:
        self._started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()
        self._thread = start_daemon(self._run, "loop")
        self._loop, self._stop = self._started.result()
        self.closed = False

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            asyncio.set_event_loop(runner.get_loop())
            runner.run(self._serve())

    async def _serve(self) -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(DaemonExecutor())
        async with AsyncExitStack() as EXIT_STACKS[loop]:
            self._started.set_result((loop, stop))
            await stop.wait()
            del EXIT_STACKS[loop]

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def submit(self, awaitable: Awaitable[T]) -> Future[T]:
        """Starts it on the loop, and gives a future. Cancelling the future cancels the call."""
        done: Future[T] = Future()
        self._check_open(awaitable)
        task = asyncio.run_coroutine_threadsafe(settle(awaitable, done), self._loop)
        done.add_done_callback(lambda _: done.cancelled() and task.cancel())
        task.add_done_callback(lambda _: done.cancel())
        return done

    def run(self, awaitable: Awaitable[T]) -> T:
        __tracebackhide__ = True
        if self.is_current:
            _discard(awaitable)
            raise StoreproofError(
                "async-callback",
                "An async store called a plain function, which called the store and must wait.",
                "Make that function `async def` and await the store, or run it in a thread.",
            )
        return self.submit(awaitable).result()

    def task(self) -> SerialTask:
        return SerialTask(self)

    def close(self) -> None:
        """Cancels whatever still runs."""
        if not self.closed:
            self.closed = True
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join(STOP_SECONDS)

    def _check_open(self, awaitable: Awaitable[Any]) -> None:
        if self.closed:
            _discard(awaitable)
            raise StoreproofError(
                "closed-store",
                "An async store was used after its handle was closed.",
                "Use the handle that the latest `fresh_store` gave, and keep none between tests.",
            )


class SerialTask(LoopThread):
    """Runs one call after another in a single task of `loop`.

    What is entered must be left in the same task: cancel scopes, locks with an owner, and context
    variables all depend on it.
    """

    def __init__(self, loop: LoopThread) -> None:
        self._loop, self._thread, self._parent = loop._loop, loop._thread, loop
        # Not an asyncio.Queue, a wait on which `interleave` would take for its actor's.
        self._jobs: deque[Job | None] = deque()
        self._woken: asyncio.Future[None] | None = None
        self._task: asyncio.Task[Any] | None = None
        self._current: Future[Any] | None = None
        self._users = 1
        self.closed = False
        loop.submit(self._work())

    async def _work(self) -> None:
        self._task = asyncio.current_task()
        while not self._parent.closed:
            # A task group cancels its task when a child fails, and must still be left.
            with suppress(asyncio.CancelledError):
                while not self._jobs:
                    self._woken = self._loop.create_future()
                    await self._woken
                if (job := self._jobs.popleft()) is None:
                    return
                self._current = job[1]
                await settle(*job)
                self._current = None

    def _add(self, job: Job | None) -> None:
        self._jobs.append(job)
        if self._woken and not self._woken.done():
            self._woken.set_result(None)

    def submit(self, awaitable: Awaitable[T]) -> Future[T]:
        done: Future[T] = Future()
        self._parent._check_open(awaitable)

        def cancel() -> None:
            if self._task and self._current is done:
                self._task.cancel()

        self._loop.call_soon_threadsafe(self._add, (awaitable, done))
        done.add_done_callback(
            lambda _: done.cancelled() and self._loop.call_soon_threadsafe(cancel)
        )
        return done

    def task(self) -> SerialTask:
        """Gives this task to one more user.

        A block inside a block stays in its task, which lasts until both have closed it.
        """
        self._users += 1
        return self

    def close(self) -> None:
        self._users -= 1
        self.closed = not self._users
        if self.closed and not self._parent.closed:
            self._loop.call_soon_threadsafe(self._add, None)


async def settle(awaitable: Awaitable[T], done: Future[T]) -> None:
    if done.cancelled():
        _discard(awaitable)
        return
    with suppress(InvalidStateError):
        # Escaping from a task, SystemExit and KeyboardInterrupt would stop the loop.
        try:
            result = await awaitable
        except BaseException as error:
            done.set_exception(error)
        else:
            done.set_result(result)


def _discard(awaitable: Awaitable[Any]) -> None:
    if asyncio.iscoroutine(awaitable):
        awaitable.close()
