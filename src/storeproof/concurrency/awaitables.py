"""Runs code that needs an event loop of its own, whether or not the caller is inside one."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def on_new_thread(work: Callable[[], T]) -> T:
    with ThreadPoolExecutor(1, "storeproof-setup") as thread:
        return thread.submit(work).result()


def on_new_loop(awaitable: Awaitable[T]) -> T:
    """On a thread too: `asyncio.run` here would unset the loop that a test plugin installed."""

    async def wait() -> T:
        return await awaitable

    return on_new_thread(lambda: asyncio.run(wait()))
