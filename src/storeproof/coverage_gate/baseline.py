"""The coverage that a project has accepted, and what counts as falling below it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, cast, get_args

import msgspec

from storeproof.coverage_gate.clauses import by_clause, fold
from storeproof.coverage_gate.record import REVERSED, Change, Clause, Key, Record
from storeproof.problems import Problem, abbreviate, problem

BASELINE_FORMAT = 3
"""Format 2 lacks `Cell.passed`, and has fingerprints of plain tests. Format 1 also lacks `data`."""
Gap = Literal["unobserved", "no_database", "known_failure", "unsupported", "absent"]
ACCEPT = "If that is intended, accept it: run every test, then `storeproof baseline`."


class Cell(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Lists only the exceptions: every other clause passed, and has one case."""

    gaps: dict[str, Gap] = {}
    """A plain test is `absent` from a provider that its marker leaves out."""
    cases: dict[str, int] = {}
    passed: dict[str, int] = {}
    """How many of several cases passed, where the clause's own outcome would not show a fall."""


class Pinned(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    suite: str
    enrolment: str
    module: str
    providers: dict[str, Cell]
    clauses: dict[str, str]
    """Fingerprints. That of a plain test is blank, since only its coverage is pinned."""
    unobserved: bool = False
    data: dict[str, str] | None = None
    """Fingerprints of the data, for the clauses that have some. None if the record had none."""

    @property
    def key(self) -> Key:
        return Key(self.suite, self.enrolment, self.module)


class Baseline(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    enrolments: list[Pinned]


class _Coverage(NamedTuple):
    """How well one clause is covered on one provider."""

    outcome: str
    cases: int
    passed: int | None
    """None where a record of format 1 does not say."""
    in_scope: bool


_Cells = dict[tuple[Key, str], dict[str, _Coverage]]


def encode(baseline: Baseline) -> bytes:
    return msgspec.json.format(msgspec.json.encode(baseline), indent=1) + b"\n"


def pin(record: Record, earlier: Baseline | None = None) -> Baseline:
    """The baseline that accepts a record in which every test ran and held.

    A provider that was merely unset keeps its earlier cells, so that accepting an edit on a laptop
    does not give up the coverage that only CI has. Tests out of scope are never pinned.
    """
    unset = {provider.name for provider in record.providers if provider.status == "unset"}
    before = _matches(record, earlier) if earlier else {}
    cells = _cells(record)
    pinned = []
    left_out = {(r.key, r.clause) for r in record.results if not r.in_scope}
    left_out -= {(r.key, r.clause) for r in record.results if r.in_scope}
    for enrolment in sorted(record.enrolments, key=lambda enrolment: enrolment.key):
        old = before.get(enrolment.key)
        clauses = {
            id: clause
            for id, clause in sorted(enrolment.clauses.items())
            if (enrolment.key, id) not in left_out
        }
        providers = {}
        for name in sorted(enrolment.providers):
            results = cells.get((enrolment.key, name), {})
            if name in unset and old and name in old.providers:
                providers[name] = _carried(old.providers[name], set(clauses))
            elif any(one.outcome != "unavailable" for one in results.values()):
                providers[name] = _pin_cell(list(clauses), results, enrolment.plain)
        code = {id: "" if enrolment.plain else clause.fingerprint for id, clause in clauses.items()}
        data = None
        if not enrolment.plain and all(clause.data is not None for clause in clauses.values()):
            data = {id: clause.data for id, clause in clauses.items() if clause.data}
        if providers and clauses:
            pinned.append(Pinned(*enrolment.key, providers, code, bool(enrolment.unobserved), data))
    return Baseline(BASELINE_FORMAT, pinned)


def _carried(cell: Cell, clauses: set[str]) -> Cell:
    return Cell(
        {clause: gap for clause, gap in cell.gaps.items() if clause in clauses},
        {clause: count for clause, count in cell.cases.items() if clause in clauses},
        {clause: count for clause, count in cell.passed.items() if clause in clauses},
    )


def _pin_cell(clauses: list[str], results: dict[str, _Coverage], is_plain: bool) -> Cell:
    cell = Cell()
    for clause in clauses:
        if (found := results.get(clause)) is None or not found.in_scope:
            cell.gaps[clause] = "absent"
            continue
        if found.outcome in get_args(Gap):
            cell.gaps[clause] = cast(Gap, found.outcome)
        if found.cases > 1:
            cell.cases[clause] = found.cases
            # A plain test still counts as passed if some of its cases need no database.
            if found.passed and (is_plain or found.passed < found.cases):
                cell.passed[clause] = found.passed
    return cell


def changes(record: Record, baseline: Baseline, ignored: set[str]) -> list[Change]:
    """Lists how the record differs from the baseline, the worst first.

    Nothing is said to be lost on a provider that is `ignored`.
    """
    now = {pinned.key: key for key, pinned in _matches(record, baseline).items()}
    enrolments = {enrolment.key: enrolment for enrolment in record.enrolments}
    cells = _cells(record)
    lost: list[str] = []
    gaps: list[str] = []
    edited: dict[str, None] = {}
    for pinned in baseline.enrolments:
        enrolment = enrolments[now[pinned.key]] if pinned.key in now else None
        if enrolment is None:
            where = f"{pinned.enrolment} on {', '.join(pinned.providers)}"
            lost.append(f"{where}: {abbreviate(pinned.clauses)}")
            continue
        for id in pinned.clauses:
            if id not in enrolment.clauses:
                lost.append(f"{pinned.enrolment} {id} (removed)")
            elif not enrolment.plain and _is_edited(pinned, id, enrolment.clauses[id]):
                edited[f"{pinned.suite} {id}"] = None
        if enrolment.unobserved and not pinned.unobserved:
            gaps.append(f"{pinned.enrolment} is now unobserved")
        # Before format 3, one unobserved test made a pass of every test in its file.
        excused = ("unobserved", "no_database") if pinned.unobserved else ()
        for name, cell in pinned.providers.items():
            results = cells.get((enrolment.key, name), {})
            if name in ignored and results:
                continue
            if all(result.outcome == "unavailable" for result in results.values()):
                lost.append(f"{pinned.enrolment} on {name}")
            else:
                kept = (id for id in pinned.clauses if id in enrolment.clauses)
                where = f"{pinned.enrolment} on {name}"
                gaps += (f"{where}: {gap}" for gap in _new_gaps(kept, cell, results, excused))
    return [
        *(Change("lost", what) for what in lost),
        *(Change("weaker", what) for what in gaps),
        *(Change("edited", what) for what in edited),
        *(Change("gained", what) for what in _gains(_matches(record, baseline), cells)),
    ]


def _gains(pins: dict[Key, Pinned], cells: _Cells) -> list[str]:
    where: dict[tuple[Key, str], list[str]] = defaultdict(list)
    for (key, provider), results in cells.items():
        pinned = pins.get(key)
        cell = pinned.providers.get(provider) if pinned else None
        passed = [id for id, result in results.items() if result.outcome == "passed"]
        if pinned and cell is not None:
            passed = [id for id in passed if id not in pinned.clauses or id in cell.gaps]
        if passed:
            where[key, abbreviate(passed)].append(provider)
    return [f"{key.enrolment} on {', '.join(on)}: {ids}" for (key, ids), on in where.items()]


def regressions(found: list[Change]) -> Iterator[Problem]:
    lost, gaps, edited = (
        [change.what for change in found if change.kind == kind]
        for kind in ("lost", "weaker", "edited")
    )
    if lost:
        cause = f"The baseline has coverage that this run lacks: {abbreviate(lost)}."
        yield problem(
            "lost-cell",
            cause,
            f"Restore the tests, and run them with their variables set. {ACCEPT}",
        )
    if gaps:
        cause = f"Coverage is below the baseline: {abbreviate(gaps)}."
        yield problem("new-gap", cause, f"Restore it. {ACCEPT}")
    if edited:
        cause = f"Tests differ from the baseline: {abbreviate(edited)}."
        yield problem("edited-clause", cause, f"Check that none got weaker. {ACCEPT}")


def _is_edited(pinned: Pinned, id: str, clause: Clause) -> bool:
    """Says whether a clause's code or data has changed.

    An older baseline or record has no fingerprint of the data, and is judged by the code's.
    """
    same_data = pinned.data is None or clause.data in (None, pinned.data.get(id, ""))
    return clause.fingerprint != pinned.clauses[id] or not same_data


# Any worse outcome fails a strict run by itself. A known failure at least runs.
_WORSE = {
    "no_database": ("known_failure", "unsupported", "out_of_scope", "absent"),
    "unobserved": ("known_failure", "unsupported", "out_of_scope", "absent"),
    "passed": (
        "unobserved",
        "no_database",
        "known_failure",
        "unsupported",
        "out_of_scope",
        "absent",
    ),
    "known_failure": ("unsupported", "out_of_scope", "absent"),
}


def _new_gaps(
    clauses: Iterable[str], cell: Cell, results: dict[str, _Coverage], excused: tuple[str, ...]
) -> Iterator[str]:
    # Cases are counted as pytest collects them, and a cell with any `not_run` fails already.
    counted = all(found.outcome != "not_run" for found in results.values())
    for id in clauses:
        found = results.get(id)
        was, now = cell.gaps.get(id, "passed"), found.outcome if found else "absent"
        if now in _WORSE.get(was, ()) and now not in excused:
            yield f"{id} was {was} and is {now}"
        elif found and counted and found.cases < cell.cases.get(id, 0):
            yield f"{id} had {cell.cases[id]} cases and has {found.cases}"
        elif found and counted and now not in ("failed", "unproven") and found.passed is not None:
            if found.passed < cell.passed.get(id, 0):
                yield f"{id} passed {cell.passed[id]} cases and passes {found.passed}"


def _cells(record: Record) -> _Cells:
    cells: _Cells = defaultdict(dict)
    results = (result for result in record.results if result.provider != REVERSED)
    for (key, clause, provider), cases in by_clause(results).items():
        whole = fold(cases)
        passes = [case for case in cases if case.outcome == "passed" and case.in_scope]
        proven = sum(not (case.unobserved and case.evidence == "none") for case in passes)
        is_unobserved = whole.outcome == "passed" and passes and not proven
        outcome = "unobserved" if is_unobserved else whole.outcome
        passed = proven if whole.test else None
        cells[key, provider][clause] = _Coverage(outcome, whole.cases, passed, whole.in_scope)
    return cells


def _matches(record: Record, baseline: Baseline) -> dict[Key, Pinned]:
    """Pairs enrolments with their pins. One that moved to another file is still the same one."""
    keys = {enrolment.key for enrolment in record.enrolments}
    matches = {pinned.key: pinned for pinned in baseline.enrolments if pinned.key in keys}
    moved = {pinned.key[:2]: pinned for pinned in baseline.enrolments if pinned.key not in keys}
    for key in sorted(keys - set(matches)):
        if key[:2] in moved:
            matches[key] = moved.pop(key[:2])
    return matches
