"""Notes which lines' statements a provider took, and which it rejected as invalid.

An application may log such an error and go on, so that the test passes. The gate then looks for a
provider on which the same line worked.
"""

import dis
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

    def __init__(self) -> None:
        self.test: CodeType | None = None
        self.is_in_body = False
        self._worked: set[Line] = set()
        self._rejected: list[Rejected] = []

    def take(self) -> tuple[set[Line], list[Rejected]]:
        found, self._worked, self._rejected = (self._worked, self._rejected), set(), []
        return found

    def __call__(self, send: Send, operation: Operation) -> Sending:
        __tracebackhide__ = True
        access, caller = operation.connection.access, CALLER.get()
        is_lent = access and access.namespace and not operation.statement.is_control
        # A wider fixture is no one test's, and an actor's errors are its search's to judge.
        is_the_tests = (self.is_in_body or caller.test) and caller.actor is None
        return self._send(send, operation) if is_lent and is_the_tests else send(operation)

    def _send(self, send: Send, operation: Operation) -> Sending:
        __tracebackhide__ = True
        line = _line()
        try:
            yield from send(operation)
        except Exception as error:
            if is_invalid(error, operation.connection.family):
                self._note(line, operation, error)
            raise
        if operation.kind == "statement":
            self._worked.add(line)

    def _note(self, line: Line, operation: Operation, error: Exception) -> None:
        if len(self._rejected) < MAX_IN_ONE_TEST and not (
            is_introspection() or is_connection_set_up()
        ):
            path, called = self._calls()
            said = summarize(error)
            self._rejected.append(Rejected(line, path, source_line(), operation.sql, said, called))

    def _calls(self) -> tuple[Line, FrameType | None]:
        """Gives the path, and the frame that the test's own code, or a fixture's, has called."""
        path: Line = ()
        called = None
        for frame in frames():
            if self._is_test_code(frame):
                return path, called
            if is_application(module := frame.f_globals.get("__name__", "")):
                path += module, frame.f_lineno
            # These only pass a call on, as `assertRaises(Error, function)` does.
            if not module.startswith(("_pytest.", "unittest.")):
                called = frame
        return path, None

    def _is_test_code(self, frame: FrameType) -> bool:
        code, test = frame.f_code, self.test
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
            line += module, frame.f_lineno
            if len(line) == 4:
                break
        elif module.startswith("_pytest."):
            break
    if not line and (source := source_line()):
        line = source.module, source.number
    return line
