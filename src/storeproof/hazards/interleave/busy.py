"""SQLite has no server to ask. There a step is tried without waiting, and again later."""

from collections.abc import Callable
from sqlite3 import SQLITE_BUSY

from storeproof.hazards.steps import Step


def try_without_waiting(step: Step, run: Callable[[], None]) -> bool:
    """False if the step would have waited for a lock, in which case it has had no effect."""
    __tracebackhide__ = True
    tracked = step.tracked
    assert tracked is not None
    if step.kind == "rollback" or "busy_timeout" in step.text.lower():
        run()
        return True
    timeout = int(tracked.ask("PRAGMA busy_timeout"))
    # SQLite lets no reader wait to become the writer, since that could deadlock.
    upgrades = step.kind == "statement" and tracked.has_read and not tracked.has_changed
    tracked.ask("PRAGMA busy_timeout = 0")
    try:
        run()
    except Exception as error:
        if getattr(error, "sqlite_errorcode", None) != SQLITE_BUSY or upgrades or not timeout:
            raise
        step.result = ""
        return False
    finally:
        tracked.ask(f"PRAGMA busy_timeout = {timeout}")
    return True
