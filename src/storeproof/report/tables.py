"""The report's tables, as cells of plain text that each renderer escapes in its own way."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from storeproof.coverage_gate.record import BEST_FIRST, Outcome
from storeproof.problems import abbreviate
from storeproof.report.model import Cell, Report, Row, in_words, word

MAX_TEXT = 600
MANY_ROWS = 40


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: list[list[str]]


def printable(text: str) -> str:
    """Replaces what would move a terminal's cursor, or turn the text's direction."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", text)


def one_line(text: str) -> str:
    text = " ".join(printable(text).split())
    return text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "..."


def split_code(text: str) -> list[str]:
    """Splits a sentence at its backticks, so that every second part is a span of code."""
    return re.split(r"(?<!`)`([^`\s](?:[^`]*[^`\s])?)`(?!`)", text)


def changes(report: Report) -> Table:
    found = report.record.changes
    rows = [
        [f"{one.kind} since {one.since}, and accepted" if one.since else one.kind, one.what]
        for one in sorted(found or (), key=lambda one: one.kind == "gained")
    ]
    nothing = [["none", "Nothing gained, lost or edited"]] if found == [] else []
    return Table("Against the baseline", ["Change", "What"], rows or nothing)


def differences(report: Report) -> Table:
    rows = [
        [
            one.row.name,
            abbreviate(one.tests, 5),
            *(word(one.outcomes[name]) if name in one.outcomes else "-" for name in report.columns),
            one.reason,
        ]
        for one in report.differences
    ]
    headers = ["In", "Tests", *report.columns, "Reason"]
    return Table("What differs between backends", headers, rows)


def grids(report: Report, rows: list[Row], *, brief: bool = False) -> list[Table]:
    """Gives two tables, one of suites and one of plain tests."""

    def text(cell: Cell) -> str:
        return f"✓ {cell.text}" if cell.has_tick and not brief else cell.text

    # If rows must be cut, those that a reviewer has to see stay.
    if len(rows) > MANY_ROWS:
        rows = sorted(rows, key=lambda row: not row.has_trouble)
    columns, plain = report.columns, [row for row in rows if not row.suite]
    suites = [
        [row.suite, row.name if brief else row.title, *(text(row.cells[c]) for c in columns)]
        for row in rows
        if row.suite
    ]
    tests = [[row.name, *(text(row.cells[c]) for c in columns)] for row in plain]
    if len(plain) > 1:
        tests.insert(0, ["All", *(in_words(report.total(plain, [c])) or "-" for c in columns)])
    return [
        Table("Suites", ["Suite", "Implementation", *columns], suites),
        Table("Tests", ["File or group", *columns], tests),
    ]


def providers(report: Report) -> Table:
    rows = [[p.name + " (required)" * p.is_required, p.status, p.detail] for p in report.providers]
    return Table("Providers", ["Provider", "Status", "Server, or reason"], rows)


def details(report: Report) -> list[Table]:
    """Gives the tables of limits and other details, which a reviewer reads last."""
    record = report.record
    limited = [
        [row.name, result.label, result.provider, "; ".join(result.limits)]
        for row in report.rows
        for name in report.columns
        for result in row.cells[name].results
        if result.limits and result.outcome == "passed"
    ]
    return [
        _capabilities(report),
        _gaps(report),
        Table("Limits of searches that passed", ["In", "Test", "Provider", "Limit"], limited),
        Table("Exempt", ["Implementation", "Reason"], [*map(list, sorted(record.exempt.items()))]),
        Table("Allowed databases", ["Database", "Reason"], [*map(list, record.allow.items())]),
        Table("Out of scope", ["Tests", "Reason"], [*map(list, record.out_of_scope.items())]),
    ]


def _capabilities(report: Report) -> Table:
    rows = []
    for row in report.rows:
        needs = {id: c.needs for one in row.enrolments for id, c in one.clauses.items()}
        for capability in sorted({need for some in needs.values() for need in some}):
            outcomes = (
                {
                    r.outcome
                    for r in row.cells[name].results
                    if capability in needs.get(r.clause, ())
                }
                for name in report.columns
            )
            rows.append([row.suite, row.name, capability, *map(_capability, outcomes)])
    return Table("Capabilities", ["Suite", "Implementation", "Capability", *report.columns], rows)


def _capability(outcomes: set[Outcome]) -> str:
    if not outcomes:
        return "-"
    if outcomes == {"passed"}:
        return "✓"
    if "passed" in outcomes and outcomes <= {"passed", "unsupported", "out_of_scope"}:
        return "in part"
    if outcomes == {"out_of_scope"}:
        return "out of scope"
    if outcomes == {"unavailable"}:
        return "not covered"
    return "unsupported" if outcomes == {"unsupported"} else "no"


def _gaps(report: Report) -> Table:
    tests: dict[tuple[int, int, str, str], list[str]] = defaultdict(list)
    for index, row in enumerate(report.rows):
        for result in (result for cell in row.cells.values() for result in cell.results):
            # The providers give the reason for one of these, and the failures for another.
            if result.outcome not in ("passed", "unavailable", "failed"):
                rank = -BEST_FIRST.index(result.outcome)
                tests[rank, index, result.reason, result.provider].append(result.label)
    where: dict[tuple[int, int, str, str], list[str]] = defaultdict(list)
    for (rank, index, reason, provider), ids in sorted(tests.items()):
        where[rank, index, reason, abbreviate(ids, 20)].append(provider)
    rows = [
        [report.rows[index].name, ", ".join(on), BEST_FIRST[-rank].replace("_", " "), ids, why]
        for (rank, index, why, ids), on in where.items()
    ]
    rows += [
        [row.name, "all", "unobserved", "all", one.unobserved]
        for row in report.rows
        for one in row.enrolments
        if one.unobserved
    ]
    excused: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for row in report.rows:
        for result in (result for cell in row.cells.values() for result in cell.results):
            if result.unobserved:
                excused[row.name, result.unobserved][result.label] = None
    rows += [
        [name, "all", "unobserved", abbreviate(ids, 20), why]
        for (name, why), ids in excused.items()
    ]
    return Table("Gaps", ["In", "Providers", "Outcome", "Tests", "Reason"], rows)
