"""What the plugin prints."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from textwrap import shorten

import pytest

from storeproof.coverage_gate.record import Record
from storeproof.coverage_gate.rules import FAILED, always_fails
from storeproof.problems import Problem
from storeproof.report.matrix import VERDICTS, render_text

COLOURS = {"pass": "green", "partial": "yellow", "fail": "red", "unfinished": "red"}


def printer(config: pytest.Config) -> Callable[[str], None]:
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    return lambda line: reporter.write_line(f"storeproof: {line}") if reporter else None


def warn_left_behind(provider: str) -> None:
    """On stderr, which is all that a worker shares with the terminal."""
    cure = "Remove them with `storeproof clean --yes`."
    print(f"\nstoreproof: this run's databases are still on {provider}. {cure}", file=sys.stderr)


def fatal_problems(record: Record) -> list[Problem]:
    """The problems that make this run fail."""
    if record.green:
        return []
    if record.mode == "strict" and record.verdict == "fail":
        return record.problems
    return [problem for problem in record.problems if always_fails(problem, record)]


def show(reporter: pytest.TerminalReporter, record: Record, out: Path) -> None:
    reporter.write_sep("=", "storeproof")
    if any(r.outcome not in ("not_run", "unavailable", "unsupported") for r in record.results):
        reporter.write_line(render_text(record) + "\n")
    fatal = fatal_problems(record)
    # The gate's failure has shown these in full, unless tracebacks are off.
    if reporter.config.option.tbstyle in ("no", "line"):
        for problem in fatal:
            reporter.write_line(str(problem))
    others = {p.code: p for p in reversed(record.problems) if p not in fatal and p.code != FAILED}
    for code, problem in reversed(others.items()):
        reporter.write_line(shorten(f"{code}: {problem.cause}", 160))
    meaning = VERDICTS[record.verdict]
    if record.mode == "shard" and record.verdict == "partial":
        meaning = "this is one shard, to be judged with the others by `storeproof check`"
    matrix = out / "matrix.md"
    if matrix.is_relative_to(start := reporter.config.invocation_params.dir):
        matrix = Path(os.path.relpath(matrix, start))
    line = f"verdict: {record.verdict} ({record.mode} run): {meaning}. See {matrix}"
    reporter.write_line(line, bold=True, **{COLOURS[record.verdict]: True})
