"""Storage errors on demand."""

from collections.abc import Callable

from storeproof.hazards import InjectedFault, tap
from storeproof.hazards.steps import RunningActor, Step, following_threads, mark
from storeproof.providers.database import Database
from storeproof.suites.checkpoints.driver import refusal


class Outage(RunningActor):
    """Fails the nth SQLAlchemy statement or `db.step` of a call, on whichever thread it comes.

    Unlike after a crash, the saver goes on: it may clean up, try again or hide the error.
    """

    def __init__(self, db: Database, nth: int) -> None:
        super().__init__()
        db._on_step = mark
        self._left = nth
        self.struck: str | None = None

    def reach(self, step: Step) -> None:
        if step.kind in ("statement", "mark"):
            self._left -= 1
            if self._left == 0:
                self.struck = " ".join(step.text.split())
                raise InjectedFault(f"a storage error at {self.struck}")

    def during(self, call: Callable[[], object]) -> Exception | None:
        """What the call raised."""
        tap.install()
        try:
            with following_threads(lambda url: self):
                return refusal(call)
        finally:
            self.is_finished = True
