"""Runs an awaitable from synchronous code."""

import asyncio
import inspect
from collections.abc import Awaitable
from typing import Any

from storeproof.concurrency.threads import spawn
from storeproof.systems import new_event_loop

WAKE_SECONDS = 0.05


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def run_if_awaitable(value: Any) -> Any:
    """Runs it on a new event loop: on this thread, unless that is running a loop already."""
    __tracebackhide__ = True
    if not inspect.isawaitable(value):
        return value
    if running_loop():
        return spawn(lambda: run_if_awaitable(value)).result()
    # With a factory, it does not unset the loop that a test plugin has installed.
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        return runner.run(_waking_often(value))


async def _waking_often(awaitable: Awaitable[Any]) -> Any:
    """Awaits it while waking the loop often.

    A thread that sleeps in `select` cannot be interrupted at an actor's deadline.
    """
    __tracebackhide__ = True
    loop = asyncio.get_running_loop()

    def wake() -> None:
        loop.call_later(WAKE_SECONDS, wake)

    wake()
    return await awaitable
