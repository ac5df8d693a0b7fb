"""Renders a record for people: Markdown for a reviewer, plain text for a terminal."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tabulate import tabulate

from storeproof.coverage_gate.record import BEST_FIRST, Enrolment, Key, Outcome, Record, Result
from storeproof.problems import abbreviate

MAX_BYTES = 60_000
"""A GitHub comment holds 65,536 characters."""
MAX_TEXT = 600
REST = "record.json has them all"

VERDICTS = {
    "pass": "everything expected ran, and gaps are declared",
    "partial": "nothing failed, but this run does not prove full coverage",
    "fail": "do not rely on this run",
    "unfinished": "the run did not reach its end, so it proves nothing",
}
STATUSES = {"unset": "not covered", "blocked": "not coverable", "error": "not covered"}


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: list[list[str]]


def render_markdown(record: Record) -> str:
    head = f"# Storeproof: {record.verdict.upper()}\n\n{_summary(record)}\n"
    problems = [f"- **{_escape(p.code)}**: {_escape(p.message)}" for p in record.problems]
    tables = [table for table in _tables(record) if table.rows]
    sections = [("Problems", problems, 0)] if problems else []
    sections += [(table.title, _markdown_table(table), 2) for table in tables]
    # The shortest go first, so that what they leave of their share passes to the longer ones.
    room, fitted = MAX_BYTES - len(head), {}
    for done, (title, lines, fixed) in enumerate(sorted(sections, key=lambda s: _size(s[1]))):
        fitted[title] = _fit(lines, fixed, room // (len(sections) - done))
        room -= _size([fitted[title], title]) + 8
    return head + "".join(f"\n## {title}\n\n{fitted[title]}\n" for title, _, _ in sections)


def render_text(record: Record, most_rows: int = 40) -> str:
    """The counts and the providers. Problems are the caller's to show."""
    parts = []
    for table in _coverage(record, brief=True), _providers(record):
        rows = [[_one_line(text) for text in row] for row in table.rows[:most_rows]]
        if rows:
            parts.append(tabulate(rows, table.headers, disable_numparse=True))
        if len(table.rows) > most_rows:
            parts.append(f"... and {len(table.rows) - most_rows} more rows")
    return "\n\n".join(parts)


def _summary(record: Record) -> str:
    counts = _counts(record.results)
    commit = f" at commit {_escape(record.commit[:12])}" if record.commit else ""
    sentences = [f"Verdict **{record.verdict}**: {VERDICTS[record.verdict]}."]
    if record.verdict != "unfinished":
        sentences.append(f"A {record.mode} run{commit}: {counts or 'no results'}.")
    if searches := [result for result in record.results if result.orders]:
        tried = sum(result.orders or 0 for result in searches)
        whole = sum(bool(result.exhaustive) for result in searches)
        sentences.append(
            f"Searches: {len(searches)}, over {tried} orders and crash points; "
            f"{whole} of them tried all that there are."
        )
    return " ".join(sentences)


def _tables(record: Record) -> Iterator[Table]:
    yield _coverage(record)
    yield _providers(record)
    yield _capabilities(record)
    yield _gaps(record)
    yield Table("Exempt", ["Implementation", "Reason"], [*map(list, sorted(record.exempt.items()))])
    yield Table("Allowed databases", ["Database", "Reason"], [*map(list, record.allow.items())])
    yield Table("Out of scope", ["Tests", "Reason"], [*map(list, record.out_of_scope.items())])


def _cells(record: Record) -> dict[tuple[Key, str], list[Result]]:
    cells: dict[tuple[Key, str], list[Result]] = defaultdict(list)
    for result in record.results:
        cells[result.key, result.provider].append(result)
    return cells


def _counts(results: Iterable[Result]) -> str:
    counts = Counter(result.outcome for result in results)
    return ", ".join(
        f"{counts[outcome]} {'FAILED' if outcome == 'failed' else outcome.replace('_', ' ')}"
        for outcome in BEST_FIRST
        if counts[outcome]
    )


def _cell(results: list[Result], unobserved: bool) -> str:
    outcomes = {result.outcome for result in results}
    if not outcomes:
        return "-"
    if outcomes == {"unavailable"}:
        return "not covered"
    if unobserved and any(result.evidence == "none" for result in results):
        return f"{_counts(results)} (unobserved)"
    return ("✓ " if outcomes - {"no_database"} == {"passed"} else "") + _counts(results)


def _labelled(record: Record) -> list[tuple[Enrolment, str]]:
    """Each enrolment in order, with a name that tells it from the others of its suite."""
    names = Counter(enrolment.key[:2] for enrolment in record.enrolments)
    return [
        (e, e.enrolment if names[e.key[:2]] == 1 else f"{e.module}::{e.enrolment}")
        for e in sorted(record.enrolments, key=lambda enrolment: enrolment.key)
    ]


def _coverage(record: Record, brief: bool = False) -> Table:
    """`brief` leaves out providers that are absent, and rows that a partial run did not touch."""
    cells = _cells(record)
    shown = [p.name for p in record.providers if not brief or p.status in ("ready", "error")]
    rows = []
    for enrolment, label in _labelled(record):
        outcomes = {result.outcome for name in shown for result in cells[enrolment.key, name]}
        if (
            brief
            and record.verdict == "partial"
            and outcomes <= {"not_run", "out_of_scope", "unsupported"}
        ):
            continue
        built = abbreviate((name.rpartition(".")[2] for name in enrolment.implementations), 3)
        row = [enrolment.suite, f"{built} ({label})" if built and not brief else label]
        row += [_cell(cells[enrolment.key, name], bool(enrolment.unobserved)) for name in shown]
        rows.append([text.removeprefix("✓ ") for text in row] if brief else row)
    # If rows must be cut, those that a reviewer has to see stay.
    if len(rows) > 40:
        rows.sort(key=lambda row: not re.search("FAILED|not run|unproven", " ".join(row[2:])))
    return Table("Coverage", ["Suite", "Implementation", *shown], rows)


def _providers(record: Record) -> Table:
    passed = {result.provider for result in record.results if result.outcome == "passed"}
    rows = []
    for provider in record.providers:
        if provider.status != "ready":
            status, detail = STATUSES[provider.status], provider.reason
        elif provider.name in passed:
            status, detail = "ran", provider.server + _through(provider.drivers)
        else:
            status, detail = "not covered", f"{provider.server} answered, but nothing passed on it"
        required = " (required)" if provider.name in record.require else ""
        rows.append([provider.name + required, status, detail])
    return Table("Providers", ["Provider", "Status", "Server, or reason"], rows)


def _through(drivers: list[str]) -> str:
    return f", through {' and '.join(drivers)}" if drivers else ""


def _capabilities(record: Record) -> Table:
    cells = _cells(record)
    rows = []
    for enrolment, label in _labelled(record):
        clauses = enrolment.clauses
        for capability in sorted({need for clause in clauses.values() for need in clause.needs}):
            row = [enrolment.suite, label, capability]
            for provider in record.providers:
                outcomes = {
                    result.outcome
                    for result in cells[enrolment.key, provider.name]
                    if result.clause in clauses and capability in clauses[result.clause].needs
                }
                row.append(_capability(outcomes))
            rows.append(row)
    headers = ["Suite", "Implementation", "Capability", *(p.name for p in record.providers)]
    return Table("Capabilities", headers, rows)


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


def _gaps(record: Record) -> Table:
    labels = {enrolment.key: label for enrolment, label in _labelled(record)}
    clauses: dict[tuple[int, Key, str, str], list[str]] = defaultdict(list)
    for result in record.results:
        # The providers' table gives the reason for these once.
        if result.outcome not in ("passed", "unavailable"):
            rank = -BEST_FIRST.index(result.outcome)
            clauses[rank, result.key, result.reason, result.provider].append(result.clause)
    providers: dict[tuple[int, Key, str, str], list[str]] = defaultdict(list)
    for (rank, key, reason, provider), ids in sorted(clauses.items()):
        providers[rank, key, reason, abbreviate(ids, 20)].append(provider)
    rows = [
        [
            labels.get(key, key.enrolment),
            ", ".join(on),
            BEST_FIRST[-rank].replace("_", " "),
            ids,
            why,
        ]
        for (rank, key, why, ids), on in providers.items()
    ]
    rows += [
        [labels[e.key], "all", "unobserved", "all", e.unobserved]
        for e in record.enrolments
        if e.unobserved
    ]
    return Table("Gaps", ["Implementation", "Providers", "Outcome", "Clauses", "Reason"], rows)


def _one_line(text: str) -> str:
    text = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", text).split())
    return text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "..."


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
    text = _MARKUP.sub(lambda m: _ENTITIES.get(m[0], f"\\{m[0]}"), _one_line(text))
    return _REFERENCE.sub(r"\g<0>&ZeroWidthSpace;", text)


def _markdown_table(table: Table) -> list[str]:
    """Unpadded: aligning the source would spend most of a comment's room on spaces."""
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
