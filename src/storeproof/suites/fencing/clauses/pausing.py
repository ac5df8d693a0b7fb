"""Pauses a call after its lease check, in a store that offers no place to do so.

To check a lease, a store must read the clock. That reading starts a line tracer, which can stop the
call at the reading itself or at any line of the store's own code that follows it.
"""

import sys
import traceback
from collections.abc import Callable
from datetime import datetime
from types import FrameType
from typing import Any

from storeproof.suites.kit.clock import Clock

HARNESS = ["storeproof.hazards", "storeproof.declarations.async_bridge", __package__]
NOT_THE_STORE = tuple(f"{name}." for name in [*sys.stdlib_module_names, "sqlalchemy", *HARNESS])


class Pause:
    """Calls `meanwhile` at one point of a call. The reading is point 0, and each line is one."""

    def __init__(self, point: int, meanwhile: Callable[[], None]) -> None:
        self._left = point
        self._meanwhile = meanwhile
        self._files: set[str] = set()
        self._outer: Any = None
        self.reached = False
        self.over = False
        """Set it when the call ends. A thread that lives on then drops the tracer."""

    def begin(self, reader: FrameType) -> None:
        self._count()
        if self.reached:
            return
        self._outer = sys.gettrace()
        for frame, _ in traceback.walk_stack(reader):
            if not f"{frame.f_globals.get('__name__')}.".startswith(NOT_THE_STORE):
                self._files.add(frame.f_code.co_filename)
                frame.f_trace = self._trace
        sys.settrace(self._trace)

    def _trace(self, frame: FrameType, event: str, argument: object) -> Any:
        if self.reached or self.over:
            sys.settrace(self._outer)
            return None
        if event == "line":
            self._count()
        return self._trace if frame.f_code.co_filename in self._files else None

    def _count(self) -> None:
        self._left -= 1
        if self._left < 0:
            self.reached = True
            self._meanwhile()


class PausingClock(Clock):
    pause: Pause | None = None
    """Begins at the next reading, which still gives the time from before the pause."""

    def __call__(self) -> datetime:
        now, pause = self.now, self.pause
        if pause:
            self.pause = None
            pause.begin(sys._getframe(1))
        return now
