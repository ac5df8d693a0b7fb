"""Lets synchronous clauses drive an async store.

A coroutine that reached a clause would never run, and is true: the clause would pass untested. So
whatever async thing a store gives out is bridged in turn.
"""

import asyncio
import inspect
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

from storeproof.concurrency.loop import LoopThread, SerialTask
from storeproof.declarations.async_detection import is_async, is_data, may_hand_out
from storeproof.proxies import ObjectProxy

_UNBRIDGED_MODULES = ("sqlalchemy.", "asyncio.", "_asyncio.", "storeproof.providers.")
_SCOPES: ContextVar[tuple[tuple[LoopThread, SerialTask, object], ...]] = ContextVar(
    "scopes", default=()
)
"""The `with` blocks that the caller is in: each one's loop, task and context manager."""
_END: Any = object()


def is_async_store(store: object) -> bool:
    """Whether it has async methods, or is a facade that may hand out those of its parts."""
    if isinstance(store, AsyncBridge):
        return store._self_awaitable
    kind: type = type(store)
    slots = getattr(kind, "__slots__", ())
    parts = [*getattr(store, "__dict__", {}).values(), *(getattr(store, n, None) for n in slots)]
    parts = [
        p for p in parts if type(p).__module__ != "contextlib" and not isinstance(p, AsyncBridge)
    ]
    return is_async(store) or any(is_async(part) and may_hand_out(kind, part) for part in parts)


class AsyncBridge(ObjectProxy):
    """Stands for a store, and runs whatever async thing its methods return on `loop`.

    The caller gets the result, or with `awaitable` something to await on a loop of its own.
    """

    def __new__(cls, store: object, loop: LoopThread, awaitable: bool) -> "AsyncBridge":
        return super().__new__(_Callable if callable(store) else AsyncBridge)

    def __init__(self, store: object, loop: LoopThread, awaitable: bool) -> None:
        super().__init__(store)
        self._self_loop = loop
        self._self_awaitable = awaitable
        self._self_tasks: list[SerialTask] = []
        """Those of the `with` blocks that it is in."""

    def __getattr__(self, name: str) -> Any:
        __tracebackhide__ = True
        value = getattr(self.__wrapped__, name)
        if inspect.isroutine(value) or isinstance(value, partial):

            @wraps(value)
            def call(*args: Any, **kwargs: Any) -> Any:
                __tracebackhide__ = True
                return _call(self, value, args, kwargs)

            return call
        if inspect.iscoroutine(value):
            return _resolve(self, value)
        if name.startswith("_") or f"{type(value).__module__}.".startswith(_UNBRIDGED_MODULES):
            return value
        return _wrap(self, value)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __getitem__(self, key: object) -> Any:
        return _resolve(self, self.__wrapped__[key])

    def __iter__(self) -> Iterator[Any]:
        if hasattr(self.__wrapped__, "__aiter__"):
            return _iterated(self, aiter(self.__wrapped__))
        items: Iterator[Any] = iter(self.__wrapped__)
        return items

    def __aiter__(self) -> AsyncIterator[Any]:
        return _streamed(self, aiter(self.__wrapped__))

    def __enter__(self) -> Any:
        __tracebackhide__ = True
        if not hasattr(self.__wrapped__, "__aenter__"):
            return _wrap(self, self.__wrapped__.__enter__())
        try:
            return _wrap(self, _open_scope(self).run(self.__wrapped__.__aenter__()))
        except BaseException:
            _leave_scope(self).close()
            raise

    def __exit__(self, *error: Any) -> Any:
        __tracebackhide__ = True
        if not hasattr(self.__wrapped__, "__aenter__"):
            return self.__wrapped__.__exit__(*error)
        task = _leave_scope(self)
        try:
            return task.run(self.__wrapped__.__aexit__(*error))
        finally:
            task.close()

    async def __aenter__(self) -> Any:
        try:
            return await _awaited(self, self.__wrapped__.__aenter__(), _open_scope(self))
        except BaseException:
            _leave_scope(self).close()
            raise

    async def __aexit__(self, *error: Any) -> Any:
        task = _leave_scope(self)
        try:
            return await _awaited(self, self.__wrapped__.__aexit__(*error), task)
        finally:
            task.close()


class _Callable(AsyncBridge):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return _call(self, self.__wrapped__, args, kwargs)


def _call(handle: AsyncBridge, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    __tracebackhide__ = True
    result = method(*map(_unwrap, args), **{name: _unwrap(value) for name, value in kwargs.items()})
    # The store has called back into a coroutine of the test's, which can await for itself.
    if handle._self_loop.is_current and sys._getframe(2).f_code.co_flags & inspect.CO_COROUTINE:
        return result
    return _resolve(handle, result)


def _resolve(handle: AsyncBridge, result: Any) -> Any:
    __tracebackhide__ = True
    if result is handle.__wrapped__ or not inspect.isawaitable(result):
        return _wrap(handle, result, from_sync_store=not is_async(handle.__wrapped__))
    if handle._self_awaitable:
        return _awaited(handle, result, _runner(handle))
    return _wrap(handle, _runner(handle).run(result))


def _wrap(handle: AsyncBridge, value: Any, from_sync_store: bool = False) -> Any:
    def needs_bridge(one: object) -> bool:
        return is_async(one) and not (isinstance(one, AsyncBridge) or is_data(one, from_sync_store))

    if value is handle.__wrapped__:
        return handle
    if type(value) in (list, tuple) and any(map(needs_bridge, value)):
        return type(value)(_wrap(handle, item, from_sync_store) for item in value)
    if isinstance(value, AsyncIterator) and not hasattr(value, "__aenter__"):
        return _streamed(handle, value) if handle._self_awaitable else _iterated(handle, value)
    return (
        AsyncBridge(value, handle._self_loop, handle._self_awaitable)
        if needs_bridge(value)
        else value
    )


def _unwrap(value: Any) -> Any:
    return value.__wrapped__ if isinstance(value, AsyncBridge) else value


def _runner(handle: AsyncBridge) -> LoopThread:
    """Calls inside a `with` block run in the task that entered it, as under `async with`."""
    loop = handle._self_loop
    tasks = [task for its_loop, task, _ in _SCOPES.get() if its_loop is loop and not task.closed]
    return tasks[-1] if tasks else loop


def _open_scope(handle: AsyncBridge) -> LoopThread:
    task = _runner(handle).task()
    _SCOPES.set((*_SCOPES.get(), (handle._self_loop, task, handle)))
    handle._self_tasks.append(task)
    return task


def _leave_scope(handle: AsyncBridge) -> SerialTask:
    scopes = list(_SCOPES.get())
    mine = [index for index, scope in enumerate(scopes) if scope[2] is handle]
    entered = handle._self_tasks
    # A block that is left on another thread than it was entered on is not among the caller's.
    task = scopes.pop(mine[-1])[1] if mine else entered[-1]
    entered.remove(task)
    _SCOPES.set(tuple(scopes))
    return task


async def _awaited(handle: AsyncBridge, result: Awaitable[Any], runner: LoopThread) -> Any:
    __tracebackhide__ = True
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        # Under Trio, which cannot await a future of asyncio's.
        return _wrap(handle, runner.run(result))
    return _wrap(handle, await asyncio.wrap_future(runner.submit(result)))


def _iterated(handle: AsyncBridge, items: AsyncIterator[Any]) -> Iterator[Any]:
    task = _runner(handle).task()
    try:
        while (item := task.run(anext(items, _END))) is not _END:
            yield _wrap(handle, item)
    finally:
        # The garbage collector may get here on any thread, and after the handle has closed.
        if inspect.isasyncgen(items) and not (handle._self_loop.closed or task.is_current):
            task.run(items.aclose())
        task.close()


async def _streamed(handle: AsyncBridge, items: AsyncIterator[Any]) -> AsyncIterator[Any]:
    task = _runner(handle).task()
    try:
        while (item := await _awaited(handle, anext(items, _END), task)) is not _END:
            yield item
    finally:
        if inspect.isasyncgen(items) and not handle._self_loop.closed:
            await _awaited(handle, items.aclose(), task)
        task.close()
