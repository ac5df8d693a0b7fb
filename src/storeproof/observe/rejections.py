"""Notes which lines sent statements to a provider, and which it rejected as invalid.

An application may log such an error and go on, so that the test passes. The gate then looks for a
provider on which the same line worked.
"""

import dis
from collections.abc import Callable
from types import CodeType, FrameType
from typing import NamedTuple

from storeproof.observe.callers import (
    CALLER,
    SourceLine,
    frames,
    is_application,
    is_connection_set_up,
    is_introspection,
    source_line,
)
from storeproof.observe.dispatch import Send
from storeproof.observe.errors import is_invalid
from storeproof.observe.operations import Operation, Sending
from storeproof.problems import summarize

MAX_IN_ONE_TEST = 20
Line = tuple[str | int, ...]
"""The module and number of the application's line, and of the line that called it.

One line alone may be a helper through which every statement goes.
"""


class Rejected(NamedTuple):
    line: Line
    path: Line
    """The same for each of the application's calls, back to the test's own code."""
    source: SourceLine | None
    sql: str
    error: str
    called_by_test: FrameType | None
    """The call that the test made. How it ended shows whether the error reached the test."""

    @property
    def is_swallowed(self) -> bool:
        if (frame := self.called_by_test) is None:
            return True  # It happened on another thread, or in another task.
        last = dis.opname[frame.f_code.co_code[frame.f_lasti]]
        return last.startswith(("RETURN", "YIELD", "RESUME"))


class Rejections:
    """An interceptor."""

    def __init__(self, on_error: Callable[[Operation, BaseException], None]) -> None:
        """`on_error` is told of every driver's error, whatever its kind and its database."""
        self._on_error = on_error
        self.test: Callable[[], CodeType | None] = lambda: None
        """Gives the running test's code, which is needed only after an error."""
        self.is_in_body = False
        self._first_lines: dict[int, Line] = {}
        """By the hash of a text, the first line to send it in this test. It stands for the rest."""
        self._rejected: list[Rejected] = []

    def take(self) -> tuple[set[Line], list[Rejected]]:
        found = set(self._first_lines.values()), self._rejected
        self._first_lines, self._rejected = {}, []
        return found

    def __call__(self, send: Send, operation: Operation) -> Sending:
        __tracebackhide__ = True
        access, caller = operation.connection.access, CALLER.get()
        operation.on_error = operation.on_error or self._on_error
        is_lent = access and access.namespace and not operation.statement.is_control
        # A wider fixture is no one test's, and an actor's errors are its search's to judge.
        is_the_tests = (self.is_in_body or caller.test) and caller.actor is None
        if is_lent and is_the_tests:
            operation.on_error = self._note
            if operation.kind == "statement" and hash(operation.sql) not in self._first_lines:
                self._first_lines[hash(operation.sql)] = _line()
        return send(operation)

    def _note(self, operation: Operation, error: BaseException) -> None:
        self._on_error(operation, error)
        has_room = len(self._rejected) < MAX_IN_ONE_TEST and isinstance(error, Exception)
        if not has_room or not is_invalid(error, operation.connection.family):
            return
        if not is_introspection() and not is_connection_set_up():
            path, called = self._calls()
            line, said = self._first_lines.get(hash(operation.sql)) or _line(), summarize(error)
            self._rejected.append(Rejected(line, path, source_line(), operation.sql, said, called))

    def _calls(self) -> tuple[Line, FrameType | None]:
        """Gives the path, and the frame that the test's own code, or a fixture's, has called."""
        path: Line = ()
        called, test = None, self.test()
        for frame in frames():
            if _is_test_code(frame, test):
                return path, called
            if is_application(module := frame.f_globals.get("__name__", "")):
                path += module, frame.f_lineno
            # These only pass a call on, as `assertRaises(Error, function)` does.
            if not module.startswith(("_pytest.", "unittest.")):
                called = frame
        return path, None


def _is_test_code(frame: FrameType, test: CodeType | None) -> bool:
    code = frame.f_code
    if test and code.co_filename == test.co_filename:
        if code.co_qualname.partition(".<locals>")[0] == test.co_qualname:
            return True
    caller = frame.f_back.f_globals.get("__name__") if frame.f_back else ""
    is_set_up = caller == "_pytest.fixtures" or code.co_name in ("setUp", "tearDown")
    return is_set_up and is_application(frame.f_globals.get("__name__", ""))


def _line() -> Line:
    line: Line = ()
    for frame in frames():
        if is_application(module := frame.f_globals.get("__name__", "")):
            if line:
                return *line, module, frame.f_lineno
            line = module, frame.f_lineno
        elif module in ("_pytest.python", "_pytest.fixtures", "_pytest.unittest"):
            # The rest of the stack is pytest's.
            break
    if not line and (source := source_line()):
        line = source.module, source.number
    return line
