"""Runs the test's event loop on another thread while the test's own thread is blocked.

A pool that was opened on that loop works on no other. asyncio has no public way to move a loop.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from typing import Any

from storeproof.concurrency.awaitables import running_loop
from storeproof.concurrency.loop import STOP_SECONDS, LoopThread, settle
from storeproof.concurrency.threads import start_daemon

Run = Callable[[Awaitable[Any]], Any]
_RUNNERS = ("anyio", "asyncio", "pytest_asyncio")


@contextmanager
def borrowing_loop(always: bool = False) -> Iterator[Run | None]:
    """Gives a way to run on this thread's loop, if that has connections or workers.

    With `always`, it gives that loop in any case, or else a new one.
    """
    policy = vars(asyncio.events).get("_event_loop_policy")
    loop: Any = running_loop() or getattr(getattr(policy, "_local", None), "_loop", None)
    is_free = isinstance(loop, asyncio.BaseEventLoop) and not loop.is_closed()
    is_free = is_free and (loop is running_loop() or not loop.is_running())
    if always and not is_free:
        with closing(LoopThread()) as shared:
            yield shared.run
        return
    if not is_free or not (always or _is_in_use(loop)):
        yield None
        return
    started, lock = list[threading.Thread](), threading.Lock()
    submitted: list[Future[None]] = []

    def run(awaitable: Awaitable[Any]) -> Any:
        __tracebackhide__ = True
        done: Future[Any] = Future()
        with lock:
            submitted.append(asyncio.run_coroutine_threadsafe(settle(awaitable, done), loop))
            if not started:
                started.append(start_daemon(lambda: _serve(loop), "loop"))
        return done.result()

    if task := asyncio.current_task(loop):
        asyncio.tasks._leave_task(loop, task)
    try:
        yield run
    finally:
        for future in submitted:
            future.cancel()
        for thread in started:
            loop.call_soon_threadsafe(loop.stop)
            thread.join(STOP_SECONDS)
        if task:
            asyncio.tasks._enter_task(loop, task)


def _is_in_use(loop: Any) -> bool:
    others = asyncio.all_tasks(loop) - {asyncio.current_task(loop)}
    frames = [frame for task in others for frame in task.get_stack(limit=1)]
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames}
    transports = list(getattr(loop, "_transports", {}).values())
    return bool(packages.difference(_RUNNERS)) or not all(t.is_closing() for t in transports)


def _serve(loop: Any) -> None:
    kept = {name: vars(loop).get(name) for name in ("_thread_id", "_old_agen_hooks")}
    ready, loop._thread_id = len(loop._ready), None
    try:
        loop.run_forever()
    finally:
        # The test's thread is part of the way through a batch of callbacks, which it has counted.
        for _ in range(ready):
            loop.call_soon(lambda: None)
        vars(loop).update(kept)
