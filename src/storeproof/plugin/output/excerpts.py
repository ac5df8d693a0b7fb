"""Tells `storeproof run` what in a child's output the user must see, since the record lacks it."""

import sys
from collections.abc import Generator

import pytest

from storeproof.launch.protocol import Channel, FailedOutside, Printed, Warned
from storeproof.plugin.execute.outcomes import read_phase
from storeproof.problems import escape_surrogates

MAX_TEXT = 20_000


class Excerpts:
    def __init__(self, config: pytest.Config, channel: Channel) -> None:
        self._config = config
        self._channel = channel

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._post_failure(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not ((phase := read_phase(report)) and phase.outcome == "failed"):
            self._post_failure(report)

    def _post_failure(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        text = "\n".join(report.longreprtext[-MAX_TEXT:].splitlines())
        self._channel.post(FailedOutside(*map(escape_surrogates, (report.nodeid, text))))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        """Marks what plugins add, such as `--durations` and a coverage report.

        pytest's own tracebacks, warnings and list of failures are written around this wrapper.
        """
        start = self._offset()
        try:
            return (yield)
        finally:
            self._channel.post(Printed(start, self._offset()))
            self._channel.post(Warned(len(terminalreporter.stats.get("warnings", ()))))

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        """Marks what follows pytest's last line, such as the traceback of an `atexit` function."""
        self._channel.post(Printed(self._offset()))

    def _offset(self) -> int:
        if reporter := self._config.pluginmanager.get_plugin("terminalreporter"):
            reporter.flush()
        sys.stdout.flush()
        return self._channel.output.stat().st_size
