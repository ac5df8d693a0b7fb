"""Renders a report for a pull request."""

import re

from storeproof.report import tables
from storeproof.report.model import Report
from storeproof.report.tables import Table, one_line

MAX_BYTES = 60_000
"""A GitHub comment holds 65,536 characters."""
MAX_LINES = 15
"""Of one problem."""
REST = "record.json has them all"


def render_markdown(report: Report) -> str:
    record = report.record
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
        for one in record.problems
    ]
    sections = [(table.title, _table(table), 2) for table in first if table.rows]
    sections += [("Problems", problems, 0)] if problems else []
    sections += [(table.title, _table(table), 2) for table in rest if table.rows]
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
    text = _MARKUP.sub(lambda m: _ENTITIES.get(m[0], f"\\{m[0]}"), one_line(text))
    return _REFERENCE.sub(r"\g<0>&ZeroWidthSpace;", text)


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
