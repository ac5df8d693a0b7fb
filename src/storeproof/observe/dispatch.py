"""Passes each operation through the interceptors, and then to its driver."""

import inspect
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from types import GeneratorType
from typing import Any, Literal, get_args

from storeproof.concurrency.condition import Until
from storeproof.observe.callers import is_other_tool
from storeproof.observe.operations import Operation, Sending, TrackedConnection, WouldWait

Send = Callable[[Operation], Sending]
Interceptor = Callable[[Send, Operation], Sending]
"""May raise, block, or change the operation. It passes it on with `send`, once or more."""
Stage = Literal[
    "guard", "existing", "recording", "reversing", "mutation", "step", "evidence", "rejections"
]
"""In the order in which an operation meets them."""

_STAGES = get_args(Stage)
_interceptors: list[tuple[Stage | None, Interceptor | None]] = []
_chain: Send | None = None
_tracked: dict[int, TrackedConnection] = {}
_release_at = 0
"""The number of tracked connections at which the dropped ones are next looked for."""
_OWN_WORK: ContextVar[bool] = ContextVar("storeproof_own_work", default=False)
_SENDING: ContextVar[list[Any] | None] = ContextVar("storeproof_sending", default=None)
"""The connection that is now inside its driver. Nested calls on it are not intercepted.

The list is emptied afterwards, which also reaches the copies that tasks have made of the context.
"""


@contextmanager
def intercepting(stage: Stage | None, interceptor: Interceptor | None = None) -> Iterator[None]:
    """Installs an interceptor until the block ends, in place of any other of its stage.

    With no stage, connections are only tracked.
    """
    _interceptors.append((stage, interceptor))
    _rebuild_chain()
    try:
        yield
    finally:
        _interceptors.remove((stage, interceptor))
        _rebuild_chain()


def _rebuild_chain() -> None:
    global _chain
    newest = dict(_interceptors)
    send: Send = _to_driver
    for interceptor in filter(None, map(newest.get, reversed(_STAGES))):
        send = partial(interceptor, send)
    _chain = send if newest else None
    if not newest:
        _tracked.clear()


@contextmanager
def own_work(is_own: bool = True) -> Iterator[None]:
    """Marks what this thread or task sends meanwhile as Storeproof's, which no interceptor sees."""
    token = _OWN_WORK.set(is_own)
    try:
        yield
    finally:
        _OWN_WORK.reset(token)


def is_own_work() -> bool:
    return _OWN_WORK.get()


def track(kind: type[TrackedConnection], raw: Any) -> TrackedConnection | None:
    """Gives the tracked connection, or None if this call on it is not to be intercepted."""
    if _chain is None or raw is None or _OWN_WORK.get():
        return None
    connection = _tracked.get(id(raw))
    if connection is not None and connection.raw is raw:
        sending = _SENDING.get()
        return None if sending and sending[0] is connection else connection
    if is_other_tool():
        return None
    if len(_tracked) >= _release_at:
        release_dropped()
    connection = _tracked[id(raw)] = kind(raw)
    return connection


def tracked(raw: object) -> TrackedConnection | None:
    connection = _tracked.get(id(raw))
    return connection if connection and connection.raw is raw else None


def connections() -> list[TrackedConnection]:
    release_dropped()
    return [connection for connection in _tracked.copy().values() if connection.raw is not None]


def release_dropped() -> None:
    """Forgets the connections that the application has dropped.

    One that cannot be weakly referenced is let go here, so that it closes. That is not left to a
    callback of the garbage collector, since Python discards a Ctrl-C that arrives inside one.
    """
    global _release_at
    for key, connection in _tracked.copy().items():
        # One reference is `strong`, and one is getrefcount's argument.
        if connection.strong is not None and sys.getrefcount(connection.strong) <= 2:
            connection.strong = None
        if connection.raw is None and _tracked.get(key) is connection:
            del _tracked[key]
    _release_at = 2 * len(_tracked) + 8


def _to_driver(operation: Operation) -> Sending:
    __tracebackhide__ = True
    connection = operation.connection
    connection.in_flight = operation
    try:
        operation.result = yield partial(connection.execute, operation)
    except (WouldWait, GeneratorExit):
        raise
    except BaseException as error:
        connection.record(operation, failed=True)
        if operation.on_error:
            operation.on_error(operation, error)
        raise
    finally:
        connection.in_flight = None
    connection.record(operation, failed=False)


def send(operation: Operation) -> Any:
    __tracebackhide__ = True
    run(operation.connection, (_chain or _to_driver)(operation))
    return operation.result


async def send_async(operation: Operation) -> Any:
    __tracebackhide__ = True
    await run_async(operation.connection, (_chain or _to_driver)(operation))
    return operation.result


def send_generator(operation: Operation) -> Generator[Any, Any, Any]:
    """Sends an operation for a driver whose methods yield while they wait.

    An async one is also yielded `Until`.
    """
    __tracebackhide__ = True
    calls = (_chain or _to_driver)(operation)
    call = next(calls, None)
    while call:
        _SENDING.set(sending := [operation.connection])
        try:
            is_awaited = type(call) is Until and operation.connection.is_async
            result = (yield call) if is_awaited else call()
            if type(result) is GeneratorType:
                result = yield from result
            resume = partial(calls.send, result)
        except BaseException as error:
            resume = partial(calls.throw, error)
        sending.clear()
        try:
            call = resume()
        except StopIteration:
            break
        finally:
            del resume
    return operation.result


def run(connection: TrackedConnection, calls: Sending) -> None:
    __tracebackhide__ = True
    call = next(calls, None)
    while call:
        _SENDING.set(sending := [connection])
        try:
            resume = partial(calls.send, call())
        except BaseException as error:
            resume = partial(calls.throw, error)
        sending.clear()
        try:
            call = resume()
        except StopIteration:
            break
        finally:
            del resume  # An error's traceback refers to this frame.


async def run_async(connection: TrackedConnection, calls: Sending) -> None:
    __tracebackhide__ = True
    call = next(calls, None)
    while call:
        _SENDING.set(sending := [connection])
        try:
            result = call.awaited() if type(call) is Until else call()
            resume = partial(calls.send, await result if inspect.isawaitable(result) else result)
        except BaseException as error:
            resume = partial(calls.throw, error)
        sending.clear()
        try:
            call = resume()
        except StopIteration:
            break
        finally:
            del resume
