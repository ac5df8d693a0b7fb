"""Renders a report for a terminal: each cause of failure once, what differs, and the problems."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from textwrap import shorten

from storeproof.coverage_gate.accepting import FILE_NAME, lines_to_paste
from storeproof.coverage_gate.record import (
    DESELECTED,
    NOT_COLLECTED,
    NOT_SELECTED,
    OTHER_PROCESS,
    Record,
    Result,
)
from storeproof.coverage_gate.rules import FAILED, always_fails
from storeproof.problems import Problem, abbreviate, count_of
from storeproof.report import tables
from storeproof.report.causes import Cause, names_of
from storeproof.report.model import Report, describe_absent, in_words, word
from storeproof.report.tables import Table, one_line
from storeproof.report.timelines import account_of

COLOURS = {"pass": "green", "partial": "yellow", "fail": "red", "unfinished": "red"}
MAX_CAUSES = 10
MAX_REASONS = 4
MAX_LINES = 3
"""Of differences, and of the limits of searches."""
MAX_STATEMENT = 240
WIDTH_OF_A_LOG = 120
_LEFT_OUT = (DESELECTED, NOT_SELECTED, NOT_COLLECTED, OTHER_PROCESS)
_FOLLOW_FROM_SELECTING = ("nothing-ran", "provider-not-covered", "not-enrolled", "lost-cell")


def fatal_problems(record: Record) -> list[Problem]:
    """The problems that make this run fail."""
    if record.green:
        return []
    if record.mode == "strict" and record.verdict == "fail":
        return record.problems
    return [problem for problem in record.problems if always_fails(problem, record)]


def render_text(
    report: Report,
    width: int | None,
    *,
    verbose: bool,
    after_tracebacks: bool = False,
) -> list[str]:
    """Renders all but the verdict's line. A local run gets no tables unless it is `verbose`.

    `after_tracebacks` says that pytest has just shown each failure in full, also the gate's.
    """
    record = report.record
    is_brief = record.mode == "local" and not verbose
    is_selection = is_brief and _is_selection(record)
    lines = [*_failures(report, verbose, after_tracebacks), *_differences(report, verbose)]
    lines += _counts(report, is_selection) if is_brief else _tables(report, width or WIDTH_OF_A_LOG)
    lines += _limits(report, verbose)
    if absent := [one for one in report.absent if one.is_named or not is_brief]:
        lines += [] if is_selection else [one_line(f"not covered: {describe_absent(absent)}")]
    fatal = [one for one in fatal_problems(record) if one in report.problems]
    lines += _in_full([] if after_tracebacks else fatal)
    others = [one for one in report.problems if one not in fatal and one.code != FAILED]
    lines += _in_brief([one for one in others if not (is_selection and _is_expected(one))])
    return lines + [f"note: {one_line(note)}" for note in record.notes]


def verdict_line(report: Report, folder: str) -> str:
    record, meaning = report.record, report.meaning
    if (record.mode, record.verdict) == ("local", "partial") and _is_selection(record):
        meaning = "no selected test failed"
    return f"verdict: {record.verdict} ({record.mode} run): {meaning}. See {folder}/matrix.html"


def describe_cause(cause: Cause, *, with_details: bool = True) -> list[str]:
    lines = [one_line(f"{cause.title}{' at ' * bool(cause.place)}{cause.place}")]
    lines += [f"  > {one_line(cause.failure.code)}"] if cause.failure.code else []
    for reason in cause.reasons[:MAX_REASONS]:
        failure, tests = reason.failure, names_of(reason.results)
        lines.append("  " + one_line(f"{', '.join(reason.providers)}: {reason.text}"))
        if failure.statement:
            sql = shorten(one_line(failure.statement), MAX_STATEMENT, placeholder=" ...")
            lines.append(f"    statement: {sql}")
        if with_details:
            lines += (f"    | {tables.printable(line)}" for line in failure.details)
        if timeline := reason.results[0].timeline:
            lines.append(f"    what happened: {one_line(account_of(timeline).sentence)}")
        if failure.test_source not in ("", failure.source):
            tests[0] += f" (line {failure.test_source.rpartition(':')[2]})"
        lines.append(f"    in {one_line(abbreviate(tests, 1 if tests[2:] else 2))}")
    if rest := cause.reasons[MAX_REASONS:]:
        lines.append(f"  and {count_of(len(rest), 'more reason')}")
    lines += [f"  {one_line(cause.aftermath)}"] if cause.is_caught else []
    replay = cause.replay if with_details else ""
    return lines + ([f"  To replay it: {tables.printable(replay)}"] if replay else [])


def _failures(report: Report, verbose: bool, after_tracebacks: bool) -> Iterator[str]:
    shown = report.causes[: None if verbose else MAX_CAUSES]
    for cause in shown:
        yield from [*describe_cause(cause, with_details=not after_tracebacks), ""]
    if rest := report.causes[len(shown) :]:
        tests = names_of(result for cause in rest for result in cause.results)
        ways = count_of(len(rest), "more way")
        yield f"{count_of(len(tests), 'test')} failed in {ways}: see the matrix."
        yield ""


def _differences(report: Report, verbose: bool) -> Iterator[str]:
    """Gives a line for each way in which outcomes differ."""
    tests: dict[str, list[str]] = defaultdict(list)
    for one in report.differences:
        providers = defaultdict(list)
        for name in filter(one.outcomes.__contains__, report.columns):
            providers[word(one.outcomes[name])].append(name)
        how = "; ".join(f"{said} on {', '.join(names)}" for said, names in providers.items())
        tests[how] += one.tests
    for how in list(tests)[: None if verbose else MAX_LINES]:
        yield one_line(f"differs between backends: {abbreviate(tests[how], 2)} ({how})")
    if len(tests) > MAX_LINES and not verbose:
        yield f"differs between backends in {count_of(len(tests) - MAX_LINES, 'more way')}"


def _counts(report: Report, is_selection: bool) -> Iterator[str]:
    """After a failure it also names each server and dialect, on which the failure may depend."""
    counts = {name: report.counts[name].copy() for name in report.columns}
    for result in filter(_is_left_out, report.record.results if is_selection else ()):
        if result.provider in counts:
            counts[result.provider] -= Counter({"not_run": 1})
    said = {name: f"{name}: {in_words(counts[name])}" for name in counts if counts[name]}
    if report.record.green:
        yield from [" | ".join(said.values())] if said else []
    else:
        yield from (
            one_line(f"{said[p.name]} ({p.detail})") for p in report.providers if p.name in said
        )


def _limits(report: Report, verbose: bool) -> Iterator[str]:
    limits = sorted(report.limits.items(), key=lambda limit: -len(limit[1]))
    for limit, results in limits[: None if verbose else MAX_LINES]:
        tests = abbreviate(dict.fromkeys(result.label for result in results), 2)
        yield one_line(f"search limited: {limit} ({tests})")
    if len(limits) > MAX_LINES and not verbose:
        yield f"search limited in {count_of(len(limits) - MAX_LINES, 'more way')}: -v shows them"


def _in_full(problems: list[Problem]) -> Iterator[str]:
    """Problems with one code and cure, as on several providers, have the cure once."""
    causes = defaultdict(list)
    for one in problems:
        causes[one.code, one.cure].append(one.cause)
    for (code, cure), alike in causes.items():
        yield from (f"{code}: {cause}" for cause in alike)
        yield from (f"  {line}" for line in cure.splitlines())


def _in_brief(problems: list[Problem]) -> Iterator[str]:
    by_code = defaultdict(list)
    for one in problems:
        by_code[one.code].append(one)
    for code, (first, *rest) in by_code.items():
        yield shorten(f"{code}: {first.cause}", 160) + (f" (+{len(rest)} more)" if rest else "")
        if paste := lines_to_paste(first.message):
            yield from [f"  To accept it, in {FILE_NAME}:", *(f"  {line}" for line in paste)]


def _is_left_out(result: Result) -> bool:
    return result.outcome == "not_run" and not result.skip and result.reason in _LEFT_OUT


def _is_selection(record: Record) -> bool:
    """Whether some tests ran, and the user's own paths or options left others out."""
    is_narrowed = NOT_SELECTED in record.uncollected.values() or any(
        map(_is_left_out, record.results)
    )
    has_run = any(one.outcome not in ("not_run", "unavailable") for one in record.results)
    return is_narrowed and has_run


def _is_expected(problem: Problem) -> bool:
    """Whether a problem says no more than that only some tests were selected."""
    if problem.code == "not-run":
        return any(f"did not run ({reason})" in problem.cause for reason in _LEFT_OUT)
    return problem.code in _FOLLOW_FROM_SELECTING


def _tables(report: Report, width: int) -> Iterator[str]:
    idle = {"not_run", "out_of_scope", "unsupported", "unavailable"}
    rows = [row for row in report.rows if report.total([row], report.columns).keys() - idle]
    if not rows:
        return
    shown = rows if report.record.verdict == "partial" else report.rows
    for table in *tables.grids(report, shown, brief=True), tables.providers(report):
        if table.rows:
            yield from _table(table, width)
            if (more := len(table.rows) - tables.MANY_ROWS) > 0:
                yield f"... and {more} more rows"
            yield ""


def _table(table: Table, width: int) -> Iterator[str]:
    """Gives columns where they fit, and else each row's name with its cells below it."""
    from tabulate import tabulate  # Slow to import, and a local run has no table.

    rows = [[*map(one_line, row)] for row in table.rows[: tables.MANY_ROWS]]
    lines = tabulate(rows, table.headers, disable_numparse=True).splitlines()
    if max(map(len, lines)) <= width:
        yield from lines
        return
    names = 1 if table.title == "Tests" else 2
    for row in rows:
        yield ": ".join(row[:names])
        headers = defaultdict(list)
        for header, text in zip(table.headers[names:], row[names:], strict=True):
            headers[text].append(header)
        for text, alike in headers.items():
            yield f"  {text}" if table.title == "Providers" else f"  {', '.join(alike)}: {text}"
