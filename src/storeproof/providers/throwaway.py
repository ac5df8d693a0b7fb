"""Servers that live for one run."""

import secrets
import threading
from collections.abc import Callable
from contextvars import ContextVar

from storeproof import realtime

abandoned: ContextVar[threading.Event] = ContextVar("abandoned")
"""Set by the run when it is interrupted while this thread is still starting a server."""


class Abandoned(Exception):
    pass


def new_password() -> str:
    """Complex enough for SQL Server, and short and plain enough for Oracle."""
    return f"Sp9_{secrets.token_hex(12)}"


def wait_until(ready: Callable[[], bool], seconds: float, pause: float) -> bool:
    stop = abandoned.get(threading.Event())
    deadline = realtime.perf_counter() + seconds
    while not ready():
        if stop.wait(pause):
            raise Abandoned
        if realtime.perf_counter() > deadline:
            return False
    return True


def log_tail(log: str) -> str:
    return " | ".join(line.strip() for line in log.strip().splitlines()[-3:])[-400:] or "nothing"
