"""Public helpers for the authors of contracts. The shipped ones use nothing more private."""

from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from storeproof import realtime
from storeproof.concurrency.threads import DaemonExecutor
from storeproof.declarations.handles import Handles
from storeproof.declarations.suite import tests_of
from storeproof.hazards.interleave.call_orders import each_order_of_calls
from storeproof.hazards.pause import Pause

__all__ = [
    "DaemonExecutor",
    "Pause",
    "each_order_of_calls",
    "opened",
    "realtime",
    "submit_to_loop",
    "tests_of",
]

T = TypeVar("T")


@contextmanager
def opened(create: Callable[..., Any], **options: Any) -> Iterator[Any]:
    """Opens what `create` gives, and closes it, as is done for an enrolment's store.

    It may be async.
    """
    with closing(Handles(create, shared=False, awaitable=False)) as handles:
        yield handles.open(options)


def submit_to_loop(handle: Any, awaitable: Awaitable[T]) -> Future[T]:
    """Starts it on the event loop of an async store's handle."""
    done: Future[T] = handle._self_loop.submit(awaitable)
    return done
