"""Runs the checks of `storeproof providers --verify`, each with a deadline."""

from collections.abc import Iterator
from concurrent.futures import wait
from functools import partial
from typing import Literal, NamedTuple

from storeproof.concurrency.threads import spawn
from storeproof.problems import one_line
from storeproof.providers.lifecycle.promises import NOTICE_SECONDS, Broken, Checks, NotChecked
from storeproof.providers.redact import Redactor
from storeproof.providers.registry import ConfiguredProvider

CHECK_SECONDS = 180


class Finding(NamedTuple):
    promise: str
    status: Literal["ok", "FAILED", "not checked"]
    detail: str


def verify(entry: ConfiguredProvider) -> Iterator[Finding]:
    """Runs the checks, and yields their outcomes.

    Each check has namespaces of its own, and writes nowhere else.
    """
    redact, has_failed = Redactor([entry]), False
    checks = Checks(entry)
    for promise, check in checks.by_promise().items():
        done = spawn(partial(checks.run, check, has_failed))
        try:
            wait([done], CHECK_SECONDS)
        except KeyboardInterrupt:
            wait([done], NOTICE_SECONDS)  # It has namespaces to remove.
            raise
        if not done.done():
            yield Finding(promise, "FAILED", f"no end after {CHECK_SECONDS} s, so the rest is left")
            return
        error = done.exception()
        if error is None:
            yield Finding(promise, "ok", redact(done.result()))
        elif isinstance(error, NotChecked):
            yield Finding(promise, "not checked", one_line(redact(str(error))))
        else:
            has_failed = True
            kind = "" if isinstance(error, Broken) else f"{type(error).__name__}: "
            yield Finding(promise, "FAILED", kind + one_line(redact(str(error))))
