"""Opens and closes the handles that one test has on its store."""

import inspect
import threading
from collections.abc import Callable
from contextlib import ExitStack, asynccontextmanager, contextmanager
from typing import Any

from storeproof.concurrency.loop import LoopThread
from storeproof.declarations.async_bridge import AsyncBridge, is_async_store
from storeproof.problems import StoreproofError

Options = dict[str, Any]


class Handles:
    def __init__(self, create: Callable[..., Any], *, shared: bool, awaitable: bool) -> None:
        """With `shared`, equal options give one object. `awaitable` is for an async test."""
        self._create = create
        self._shared = shared
        self._awaitable = awaitable
        self._opened: list[tuple[Options, Any]] = []
        self._cleanup = ExitStack()
        self._lock = threading.RLock()
        self.classes: set[str] = set()
        """What `create` really built."""

    def open(self, options: Options) -> Any:
        with self._lock:
            for earlier, handle in self._opened if self._shared else ():
                if earlier == options:
                    return handle
            handle = self._build(options)
            self._opened.append((options, handle))
            return handle

    def options_of(self, handle: object) -> Options | None:
        """The options that `handle` was opened with, or else those of the first handle."""
        matches = [options for options, opened in self._opened if opened is handle]
        return next(iter(matches or [options for options, _ in self._opened]), None)

    def close(self) -> None:
        self._opened.clear()
        self._cleanup.close()

    def _build(self, options: Options) -> Any:
        made, loop = self._create(**options), None
        if inspect.isgenerator(made):
            made = contextmanager(lambda steps: steps)(made)
        elif inspect.isasyncgen(made):
            made = asynccontextmanager(lambda steps: steps)(made)
        # A store may be a context manager itself, so only contextlib's own are entered.
        is_context = type(made).__module__ == "contextlib"
        if is_context and hasattr(made, "__aenter__"):
            loop = self._loop()
            task = loop.task()
            store = task.run(made.__aenter__())
            self._cleanup.callback(_leave, task, made)
        elif is_context:
            store = self._cleanup.enter_context(made)
        elif inspect.isawaitable(made):
            loop = self._loop()
            store = loop.run(made)
        else:
            store = made
        if store is None:
            raise StoreproofError("no-store", "`create` gave None.", "Return or yield the store.")
        self.classes.add(class_name(type(store)))
        if loop is None and (self._awaitable or not is_async_store(store)):
            return store
        # Left as it is, an async store would hand a synchronous clause coroutines that never run.
        return AsyncBridge(store, loop or self._loop(), self._awaitable)

    def _loop(self) -> LoopThread:
        """Starts an event loop for one handle.

        Each has its own, so that one paused by `interleave` does not stop the others.
        """
        loop = LoopThread()
        self._cleanup.callback(loop.close)
        return loop


def _leave(task: LoopThread, context: Any) -> None:
    task.run(context.__aexit__(None, None, None))
    task.close()


def class_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
