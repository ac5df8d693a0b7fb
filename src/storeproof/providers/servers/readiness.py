"""Servers that live for one run."""

import secrets
import threading
from collections.abc import Callable
from contextvars import ContextVar

from storeproof.concurrency.threads import poll_while

abandoned: ContextVar[threading.Event] = ContextVar("abandoned")
"""Set by the run when it is interrupted while this thread is still starting a server."""


class Abandoned(Exception):
    pass


def new_password() -> str:
    """Makes a password that is complex enough for SQL Server, and plain enough for Oracle."""
    return f"Sp9_{secrets.token_hex(12)}"


def wait_until(ready: Callable[[], bool], seconds: float, pause: float) -> bool:
    def is_starting() -> bool:
        if abandoned.get(threading.Event()).is_set():
            raise Abandoned
        return not ready()

    return not poll_while(is_starting, seconds, pause)


def log_tail(log: str) -> str:
    return " | ".join(line.strip() for line in log.strip().splitlines()[-3:])[-400:] or "nothing"
