"""Renders a report for a pull request."""

import re

from storeproof.problems import abbreviate, count_of
from storeproof.report import tables
from storeproof.report.causes import Cause, names_of
from storeproof.report.found import Found, place_of
from storeproof.report.model import Report
from storeproof.report.tables import Table, one_line
from storeproof.report.timelines import account_of

MAX_BYTES = 60_000
"""A GitHub comment holds 65,536 characters."""
MAX_LINES = 15
"""Of one problem."""
MAX_REASONS = 6
"""Of one cause."""
REST = "record.json has them all"
_Section = tuple[str, list[str], int]
"""A title, the entries, and how many of the first are never left out."""


def render_markdown(report: Report) -> str:
    record = report.record
    if not report.has_run:
        return _fitted("# Storeproof: findings\n", [*map(_findings, report.findings)])
    head = f"# Storeproof: {record.verdict.upper()}\n\n"
    head += f"Verdict **{record.verdict}**: {report.meaning}. {_escape(report.summary)}".rstrip()
    ran = "; ".join(f"{p.name} ({p.detail})" for p in report.providers if p.has_run)
    head += f"\n\nRan on: {_escape(ran)}." if ran else ""
    head += (
        f"\n\nUnset, so not covered: {_escape(report.not_covered)}.\n" if report.absent else "\n"
    )
    head += "".join(f"\nNote: {_escape(note)}\n" for note in record.notes)

    first = [tables.changes(report), tables.differences(report)]
    rest = [*tables.grids(report, report.rows), tables.providers(report), *tables.details(report)]
    problems = [
        f"- **{_escape(one.code)}**: {' '.join(map(_escape, one.message.splitlines()[:MAX_LINES]))}"
        for one in report.problems
    ]
    changes, differences = ([(t.title, _table(t), 2)] if t.rows else [] for t in first)
    failures = [("Failures", [*map(_cause, report.causes)], 0)] if report.causes else []
    sections = [*changes, *failures, *differences]
    sections += [("Problems", problems, 0)] if problems else []
    sections += map(_findings, report.findings)
    sections += [(table.title, _table(table), 2) for table in rest if table.rows]
    return _fitted(head, sections)


def render_findings(found: Found) -> str:
    return _fitted("", [_findings(found)])


def _cause(cause: Cause) -> str:
    failure = cause.failure
    lines = [f"- **{_escape(cause.title)}**" + (f" at {_code(cause.place)}" if cause.place else "")]
    lines += [f"  - {_code(failure.code)}"] if failure.code else []
    if timeline := cause.results[0].timeline:
        lines.append(f"  - {_escape(account_of(timeline).sentence)}")
    for reason in cause.reasons[:MAX_REASONS]:
        lines.append(f"  - {_escape(', '.join(reason.providers))}: {_escape(reason.text)}")
        lines += [f"    - {_code(reason.failure.statement)}"] if reason.failure.statement else []
        lines.append(f"    - In {_escape(abbreviate(names_of(reason.results), 3))}")
    if rest := cause.reasons[MAX_REASONS:]:
        lines.append(f"  - And {count_of(len(rest), 'more reason')}")
    lines += [f"  - {_escape(cause.aftermath)}"] if cause.is_caught else []
    lines += [f"  - To replay it: {_code(cause.replay)}"] if cause.replay else []
    return "\n".join(lines)


def _findings(found: Found) -> _Section:
    entries = [f"{_with_code(found.note)}\n"]
    for one in found.serious:
        lines = [f"- **{_escape(one.id)}** {_code(place_of(one))}: {_with_code(one.summary)}"]
        lines += [f"  - {_code(one.source)}"] if one.source else []
        said = f"{one.detail} {one.cure}".strip().splitlines()[:MAX_LINES]
        lines += [f"  - {_with_code(line.strip().removeprefix('- '))}" for line in said]
        lines += [f"  - Test: {_code(one.test)}"] if one.test else []
        lines += [f"  - To replay it: {_code(one.replay)}"] if one.replay else []
        entries.append("\n".join(lines))
    return found.title, entries, 1


def _fitted(head: str, sections: list[_Section]) -> str:
    # The shortest go first, so that what they leave of their share passes to the longer ones.
    room, fitted = MAX_BYTES - len(head.encode()), {}
    for done, (title, lines, fixed) in enumerate(sorted(sections, key=lambda s: _size(s[1]))):
        fitted[title] = _fit(lines, fixed, room // (len(sections) - done))
        room -= _size([fitted[title], title]) + 8
    return head + "".join(f"\n## {title}\n\n{fitted[title]}\n" for title, _, _ in sections)


_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# An underscore inside a word is no emphasis, and escaping it would make names hard to search for.
_MARKUP = re.compile(
    r"[<>&\\|`*\[\]~$] | (?<![^\W_])_ | _(?![^\W_])"
    r"| (?:(?<=http)|(?<=https)|(?<=ftp)):(?=//) | (?<=www)\.",
    re.IGNORECASE | re.VERBOSE,
)
# GitHub finds mentions and references in the rendered text, so no backslash can hide one.
_REFERENCE = re.compile(r"@(?=\w|\\_)|#(?=\d)|\bGH-(?=\d)", re.IGNORECASE)


def _escape(text: str) -> str:
    return _as_text(one_line(text))


def _as_text(text: str) -> str:
    text = _MARKUP.sub(lambda m: _ENTITIES.get(m[0], f"\\{m[0]}"), text)
    return _REFERENCE.sub(r"\g<0>&ZeroWidthSpace;", text)


def _code(text: str) -> str:
    """Writes a span of code, in which GitHub reads no markup. It must not go into a table."""
    text = one_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _with_code(text: str) -> str:
    """Escapes one of our own sentences, and keeps its spans of code."""
    parts = tables.split_code(one_line(text))
    return "".join(_code(one) if at % 2 else _as_text(one) for at, one in enumerate(parts))


def _table(table: Table) -> list[str]:
    """Writes a table with no padding, which would spend most of a comment's room on spaces."""
    rows = [table.headers, ["---"] * len(table.headers), *table.rows]
    return [f"| {' | '.join(map(_escape, row))} |" for row in rows]


def _size(lines: list[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def _fit(lines: list[str], fixed: int, room: int) -> str:
    for count, line in enumerate(lines):
        room -= _size([line])
        if room < 60 and count >= fixed:
            return "\n".join([*lines[:count], f"\n... and {len(lines) - count} more; {REST}."])
    return "\n".join(lines)
