"""Renders a report for a terminal."""

from collections import defaultdict
from textwrap import shorten

from storeproof.coverage_gate.accepting import FILE_NAME, lines_to_paste
from storeproof.coverage_gate.record import Record
from storeproof.coverage_gate.rules import FAILED, always_fails
from storeproof.problems import Problem, abbreviate
from storeproof.report import tables
from storeproof.report.model import Report, in_words

COLOURS = {"pass": "green", "partial": "yellow", "fail": "red", "unfinished": "red"}


def fatal_problems(record: Record) -> list[Problem]:
    """The problems that make this run fail."""
    if record.green:
        return []
    if record.mode == "strict" and record.verdict == "fail":
        return record.problems
    return [problem for problem in record.problems if always_fails(problem, record)]


def render_text(report: Report, *, verbose: bool, with_fatal: bool = True) -> list[str]:
    """Renders all but the verdict's line.

    A green local run gets no tables unless it is `verbose`.
    """
    record, fatal = report.record, fatal_problems(report.record)
    is_brief = record.green and record.mode == "local" and not verbose
    lines = _brief(report) if is_brief else _tables(report)
    if report.absent:
        lines.append(tables.one_line(f"not covered: {report.not_covered}"))
    lines += map(str, fatal if with_fatal else ())
    others: dict[str, list[Problem]] = defaultdict(list)
    for problem in record.problems:
        if problem not in fatal and problem.code != FAILED:
            others[problem.code].append(problem)
    for code, (first, *rest) in others.items():
        lines.append(
            shorten(f"{code}: {first.cause}", 160) + (f" (+{len(rest)} more)" if rest else "")
        )
        if paste := lines_to_paste(first.message):
            lines += [f"  To accept it, in {FILE_NAME}:", *(f"  {line}" for line in paste)]
    return lines + [f"note: {tables.one_line(note)}" for note in record.notes]


def verdict_line(report: Report, folder: str) -> str:
    record, files = report.record, f"{folder}/matrix.md or matrix.html"
    return f"verdict: {record.verdict} ({record.mode} run): {report.meaning}. See {files}"


def _brief(report: Report) -> list[str]:
    counts = (f"{name}: {in_words(report.counts[name])}" for name in report.columns)
    lines = [" | ".join(counts)] if report.columns else []
    if differing := [test for one in report.differences for test in one.tests]:
        lines.append(f"differs between backends: {abbreviate(dict.fromkeys(differing), 3)}")
    return [*map(tables.one_line, lines)]


def _tables(report: Report) -> list[str]:
    from tabulate import tabulate  # Slow to import, and a green local run has no table.

    idle = {"not_run", "out_of_scope", "unsupported", "unavailable"}
    rows = [row for row in report.rows if report.total([row], report.columns).keys() - idle]
    if not rows:
        return []
    shown = rows if report.record.verdict == "partial" else report.rows
    grids = tables.grids(report, shown, brief=True)
    lines = []
    for table in tables.differences(report), *grids, tables.providers(report):
        cells = [[tables.one_line(text) for text in row] for row in table.rows[: tables.MANY_ROWS]]
        if cells:
            more = len(table.rows) - len(cells)
            text = tabulate(cells, table.headers, disable_numparse=True)
            lines += [text, *([f"... and {more} more rows"] if more else []), ""]
    return lines
