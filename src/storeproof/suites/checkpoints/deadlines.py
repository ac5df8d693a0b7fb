"""Runs calls on other threads, so that one that never returns cannot stop the run."""

from concurrent import futures
from concurrent.futures import Future
from typing import Any, TypeVar

from storeproof.authoring import DaemonExecutor

T = TypeVar("T")


class Blocked(AssertionError):
    """A call to the saver did not return by its deadline."""


class Workers(DaemonExecutor):
    def __init__(self) -> None:
        super().__init__()
        self.overdue: list[Future[Any]] = []

    def wait(self, done: Future[T], what: str, seconds: float) -> T:
        __tracebackhide__ = True
        # Not result(timeout), whose TimeoutError cannot be told from one of the saver's own.
        if not futures.wait([done], seconds).done:
            self.overdue.append(done)
            raise Blocked(f"{what} did not return within {seconds:g} seconds")
        return done.result()
