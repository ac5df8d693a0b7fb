"""What the plugin prints."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from storeproof.findings.width import fitted, terminal_width
from storeproof.report.github import annotations
from storeproof.report.model import Report
from storeproof.report.text import COLOURS, render_text, verdict_line


def printer(config: pytest.Config) -> Callable[[str], None]:
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    return lambda line: reporter.write_line(f"storeproof: {line}") if reporter else None


def warn_left_behind(provider: str) -> None:
    """Warns of databases that are left.

    It uses stderr, which is all that a worker shares with the terminal.
    """
    cure = "Remove them with `storeproof clean --yes`."
    print(f"\nstoreproof: this run's databases are still on {provider}. {cure}", file=sys.stderr)


def show(reporter: pytest.TerminalReporter, report: Report, out: Path, root: Path) -> None:
    reporter.write_sep("=", "storeproof")
    option = reporter.config.option
    has_tracebacks = option.tbstyle not in ("no", "line")
    lines = render_text(
        report, terminal_width(), verbose=option.verbose > 0, after_tracebacks=has_tracebacks
    )
    for line in [*annotations(report, root, os.environ), *fitted(lines)]:
        reporter.write_line(line)
    if out.is_relative_to(start := reporter.config.invocation_params.dir):
        out = out.relative_to(start)
    colour = {COLOURS[report.record.verdict]: True}
    for line in fitted([verdict_line(report, str(out))]):
        reporter.write_line(line, bold=True, **colour)
