"""The task that finds why some tests fail only on `sqlite-reversed`.

It runs each test unreversed, and sends each query both ways, to list the lines whose results would
differ. It then runs the test once for each such line, with only that line's queries reversed.
"""

import sqlite3
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import pytest

from storeproof.findings.built_at import BuiltAt
from storeproof.findings.places import Places, is_test_file
from storeproof.launch.row_order import Diagnosed, UnorderedQuery
from storeproof.observe.callers import is_introspection
from storeproof.observe.dispatch import Send, intercepting
from storeproof.observe.guard.server_objects import Asking
from storeproof.observe.operations import Operation, Sending
from storeproof.observe.reversing import Reverser, is_reversible
from storeproof.plugin import pytest_private
from storeproof.plugin.tasks.base import TaskPlugin

MAX_LINES = 25
"""How many lines are tried for one test."""
Line = tuple[str, int]


class FindingOrder(TaskPlugin):
    def start(self) -> None:
        super().start()
        assert self.mode.job
        self._places = Places(Path(self.mode.job.root))
        self._built_at = BuiltAt(self._places)
        self._reverser = Reverser()
        self._found: dict[Line, UnorderedQuery] | None = None
        self._reversed: Line | None = None
        self._has_failed = False
        self._intercepting = ExitStack()  # It lasts until the process ends.
        self._intercepting.enter_context(intercepting("reversing", self._intercept))

    def run_tests(self, items: list[pytest.Function]) -> None:
        for item in items:
            if item.nodeid in self.details["tests"] and not self.channel.is_asked_to_stop:
                pytest_private.tear_down_the_rest(item, item)
                self.channel.post(self._diagnose(item))

    def _diagnose(self, item: pytest.Function) -> Diagnosed:
        restore = pytest_private.restorer(item)
        self._places.test_file, self._places.test_class = str(item.path), item.cls or object

        def fails(line: Line | None) -> bool:
            restore()
            self._reversed, self._has_failed = line, False
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
            self._reversed = self._found = None
            return self._has_failed

        found: dict[Line, UnorderedQuery] = {}
        self._found = found
        if fails(None):
            return Diagnosed(item.nodeid, [], is_confirmed=False, passes_alone=False)
        lines = list(found)[-MAX_LINES:]  # The last are nearest to the assertion.
        # A test that trips over the rows of its own last run would blame every line.
        causes = [line for line in lines if fails(line) and not fails(None)]
        return Diagnosed(item.nodeid, [found[line] for line in causes or lines], bool(causes))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_failed |= report.failed

    def _intercept(self, send: Send, operation: Operation) -> Sending:
        __tracebackhide__ = True
        if is_reversible(operation):
            place = None
            if operation.statement.uses_tables and not is_introspection():
                place = self._built_at.of(operation.sql)
            line = (place.file, place.line) if place else None
            if place and line and self._found is not None and line not in self._found:
                if (yield from self._differs(operation)):
                    is_the_tests = place.path == self._places.test_file or is_test_file(place.file)
                    self._found[line] = UnorderedQuery(*place[:3], operation.sql, is_the_tests)
            is_on = line is not None and line == self._reversed
            yield from self._reverser.switch(operation.connection, is_on)
        yield from send(operation)

    def _differs(self, operation: Operation) -> Asking[bool]:
        connection, results = operation.connection, []
        if operation.statement.may_write or not connection.can_repeat(operation):
            return False
        with suppress(sqlite3.Error):  # The application's own call is going to raise it.
            for is_on in True, False:
                yield from self._reverser.switch(connection, is_on)
                results.append((yield partial(connection.query, operation.sql, operation)))
        return len(results) == 2 and results[0] != results[1]
