"""Pauses a call at any line of a store that has no steps, with a line tracer."""

import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

_HARNESS = [
    "storeproof.concurrency",
    "storeproof.declarations",
    "storeproof.hazards",
    "storeproof.observe",
]


class Pause:
    """Calls `meanwhile` at one point of a call. `begin` is point 0, and each line is one."""

    def __init__(self, point: int, meanwhile: Callable[[], None]) -> None:
        self._left = point
        self._meanwhile = meanwhile
        self._files: set[str] = set()
        self._outer: Any = None
        self.reached = False
        self.over = False
        """Set it when the call ends. A thread that lives on then drops the tracer."""

    def begin(self, caller: FrameType, *ignored: str) -> None:
        """Traces the files on the stack, but for those of libraries and `ignored` packages."""
        self._count()
        if self.reached:
            return
        self._outer = sys.gettrace()
        packages = [*sys.stdlib_module_names, "sqlalchemy", *_HARNESS, *ignored]
        not_the_store = tuple(f"{name}." for name in packages)
        for frame, _ in traceback.walk_stack(caller):
            if not f"{frame.f_globals.get('__name__')}.".startswith(not_the_store):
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
