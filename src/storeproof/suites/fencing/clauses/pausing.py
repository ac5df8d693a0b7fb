"""Pauses a call after its lease check, in a store that offers no place to do so.

To check a lease, a store must read the clock. That reading starts a line tracer, which can stop the
call at the reading itself or at any line of the store's own code that follows it.
"""

import sys
from datetime import datetime

from storeproof.authoring import Pause
from storeproof.suites.kit.clock import Clock


class PausingClock(Clock):
    pause: Pause | None = None
    """Begins at the next reading, which still gives the time from before the pause."""

    def __call__(self) -> datetime:
        now, pause = self.now, self.pause
        if pause:
            self.pause = None
            pause.begin(sys._getframe(1), "storeproof.suites.fencing.clauses")
        return now
