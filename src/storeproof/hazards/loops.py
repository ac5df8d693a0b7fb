"""Event loops for actors that are coroutines."""

import asyncio
import asyncio.mixins
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

STOP_SECONDS = 3.0
TICK = 0.05


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def finish(result: Any) -> Any:
    """Runs what an `async def` gave, or a lambda that calls one, on a loop of its own."""
    __tracebackhide__ = True
    if not inspect.isawaitable(result):
        return result
    if running_loop() is None:
        return asyncio.run(_interruptible(result))
    with ThreadPoolExecutor(1) as elsewhere:
        return elsewhere.submit(copy_context().run, finish, result).result()


async def _interruptible(result: Awaitable[Any]) -> Any:
    __tracebackhide__ = True
    loop = asyncio.get_running_loop()

    def tick() -> None:
        # A thread that sleeps in `select` cannot be stopped at the deadline.
        loop.call_later(TICK, tick)

    tick()
    return await result


class SharedLoop:
    """One loop for the coroutines of a race, which may share what asyncio ties to a loop."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

    def finish(self, result: Awaitable[Any]) -> Any:
        __tracebackhide__ = True
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(
                    target=asyncio.run, args=[self._serve()], name="storeproof-actor", daemon=True
                )
                self._thread.start()
        done: Future[Any] = Future()

        async def run() -> None:
            # Escaping from a task, SystemExit would stop the loop.
            try:
                done.set_result(await result)
            except BaseException as error:
                done.set_exception(error)

        asyncio.run_coroutine_threadsafe(run(), self._started.result()[0])
        return done.result()

    async def _serve(self) -> None:
        stop = asyncio.Event()
        self._started.set_result((asyncio.get_running_loop(), stop))
        await stop.wait()

    def close(self) -> None:
        """Cancels whatever still runs."""
        if self._thread is not None:
            loop, stop = self._started.result()
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(stop.set)
            self._thread.join(STOP_SECONDS)


class _Waking(asyncio.Future[Any]):
    def set_result(self, result: Any) -> None:
        super().set_result(result)
        self.get_loop().call_soon_threadsafe(lambda: None)


@contextmanager
def sharing_locks(on_wait: Callable[[object, asyncio.Future[Any]], bool]) -> Iterator[None]:
    """Lets actors on different loops share asyncio's locks, events and queues.

    That is safe because they take turns. `on_wait` is told of each wait that is about to
    begin, and says whether it is an actor's. asyncio has no public way to do this.
    """
    mixin: Any = vars(asyncio.mixins)["_LoopBoundMixin"]
    bound_loop = mixin._get_loop

    def any_loop(primitive: object) -> Any:
        future = _Waking()
        return (
            SimpleNamespace(create_future=lambda: future)
            if on_wait(primitive, future)
            else bound_loop(primitive)
        )

    with patch.object(mixin, "_get_loop", any_loop):
        yield
