"""Judges the record of a pytest run, and reports the gate through pytest as one more test."""

import time

import pytest

from storeproof.coverage_gate.record import Record
from storeproof.coverage_gate.rules import FAILED, judge, uncovered
from storeproof.plugin.output import terminal
from storeproof.plugin.output.controller import Controller
from storeproof.report.files import publish
from storeproof.report.judging import judge_in, with_accepted
from storeproof.report.model import Report
from storeproof.report.text import fatal_problems

GATE = "storeproof::coverage_gate"


class GateController(Controller):
    _collected: int | None = None
    _report: Report | None = None

    def pytest_runtest_logstart(self) -> None:
        """Counts the gate in the progress figure."""
        if self._collected is None:
            self._collected = self._run.session.testscollected
        self._run.session.testscollected = self._collected + 1

    def _conclude(
        self, session: pytest.Session, record: Record, error: BaseException | None
    ) -> None:
        began, run = time.time(), self._run
        record = with_accepted(record, self._project)
        # What the command line requires is required of this very run, in any mode.
        if run.required:
            record.errors += uncovered(judge(record), run.required)
        record = judge_in(self._project, record, run.environ)
        if error is not None:
            record.verdict = "unfinished"
        self._report = publish(run.paths.out, record, run.environ.get("GITHUB_STEP_SUMMARY"))
        self._judged = self._report.record
        if type(error) is not KeyboardInterrupt:
            self._report_gate(session, self._report.record, began)

    def _report_gate(self, session: pytest.Session, record: Record, began: float) -> None:
        """Sends the gate through pytest as one more test."""
        fatal = fatal_problems(record)
        # Tests that pytest has shown as failed need no second failure to say so.
        if session.testsfailed:
            fatal = [one for one in fatal if one.code != FAILED]
        hook, location = session.config.hook, ("storeproof", None, "coverage_gate")
        hook.pytest_runtest_logstart(nodeid=GATE, location=location)
        for when in "setup", "call", "teardown":
            failed = bool(fatal) and when == "call"
            report = pytest.TestReport(
                GATE,
                location,
                keywords={},
                outcome="failed" if failed else "passed",
                longrepr="\n".join(map(str, fatal)) if failed else None,
                when=when,
                start=began,
                stop=began,
            )
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=GATE, location=location)
        if not self._collected:
            # Counting the gate would hide "no tests collected" from the exit code.
            session.testscollected = 0

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        report = self._report or Report(Record(verdict="unfinished", mode=self._run.gate))
        terminal.show(terminalreporter, report, self._run.paths.out, self._project.root)
