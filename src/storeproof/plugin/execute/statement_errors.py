"""Puts on each test's last report the statements that its provider rejected, and those it took."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import CodeType

import pytest

from storeproof.coverage_gate.record import Rejection
from storeproof.declarations.source import function_of
from storeproof.observe.dispatch import intercepting
from storeproof.observe.rejections import Line, Rejected, Rejections
from storeproof.plugin.execute.failures import Failures, shown_statement
from storeproof.plugin.execute.outcomes import attach_phase, read_phase
from storeproof.plugin.run import Run
from storeproof.plugin.target import target_of
from storeproof.problems import one_line


class StatementErrors:
    def __init__(self, run: Run, redact: Callable[[str], str]) -> None:
        self.failures = Failures(run.resolved[0].root, redact)
        self.rejections = Rejections(self.failures.note)
        self._root = os.path.join(run.resolved[0].root, "")
        self._redact = redact
        self._provider = ""
        self._reported: dict[str, set[Line]] = defaultdict(set)

    def register(self, config: pytest.Config) -> None:
        """Starts to intercept statements and to receive hooks, until pytest ends."""
        session = ExitStack()
        session.enter_context(intercepting("rejections", self.rejections))
        config.add_cleanup(session.close)
        config.pluginmanager.register(self, "storeproof-statement-errors")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        target = target_of(item)
        self._provider = target.entry.name if target else ""
        self.rejections.test = partial(_code_of, item)
        self.failures.begin(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Adds the test's rejections to its last report.

        That cannot be done when a report is made, since a search makes many and logs only its last.
        """
        if report.when != "teardown":
            return
        worked, rejected = self.rejections.take()
        new = worked - self._reported[self._provider]
        if (new or rejected) and (phase := read_phase(report)):
            self._reported[self._provider] |= new
            phase.working_lines = sorted(map(_id_of, new))
            phase.rejections = [self._rejection(one) for one in rejected]
            attach_phase(report, phase)

    def _rejection(self, found: Rejected) -> Rejection:
        source = str(found.source or "an unknown line").removeprefix(self._root)
        return Rejection(
            _id_of(found.line),
            source.rpartition(f"site-packages{os.sep}")[2],
            shown_statement(self._redact(found.sql)),
            one_line(self._redact(found.error)),
            found.is_swallowed,
            _id_of(found.path),
        )


def _code_of(item: pytest.Item) -> CodeType | None:
    function = function_of(getattr(item, "function", None))
    return function.__code__ if function else None


def _id_of(line: Line) -> str:
    return hashlib.sha256(ascii(line).encode()).hexdigest()[:10]
