"""An assertion that fails in a test's own thread fails the test. pytest would only warn."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from storeproof.observe.callers import EndsThreadQuietly


@contextmanager
def raising_assertions() -> Iterator[None]:
    """Raises the first assertion that failed in another thread during the block.

    Other errors stay warnings: a thread may be meant to lose a race.
    """
    __tracebackhide__ = True
    failures: list[BaseException] = []
    usual = threading.excepthook

    def keep(unhandled: threading.ExceptHookArgs) -> None:
        if isinstance(unhandled.exc_value, AssertionError | pytest.fail.Exception):
            failures.append(unhandled.exc_value)
        if not isinstance(unhandled.exc_value, EndsThreadQuietly):
            usual(unhandled)

    threading.excepthook = keep
    try:
        yield
    finally:
        threading.excepthook = usual
    if failures:
        raise failures[0]
