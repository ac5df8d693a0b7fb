"""Chooses among the results that several jobs report for one test, the same in any order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple, get_args

from msgspec.structs import replace

from storeproof.coverage_gate.clauses import ClauseOnProvider, by_clause, fold
from storeproof.coverage_gate.record import BEST_FIRST, Key, Result, Skip, strongest, worst
from storeproof.coverage_gate.weighing import as_reported
from storeproof.problems import Problem, abbreviate, problem

_ORDER = attrgetter("suite", "enrolment", "module", "clause", "provider", "function", "case")


class JobResults:
    def __init__(self) -> None:
        self._cells: dict[tuple[Key, str], dict[tuple[str, str, str], Result]] = defaultdict(dict)
        """For each enrolment on a provider, its results by their clause, function and case."""
        self._clashes: dict[str, None] = {}
        # Record format 1 has a result for each clause, of which a job may have run only some cases.
        self._whole_clauses: dict[ClauseOnProvider, Result] = {}
        self._partial_clauses: dict[ClauseOnProvider, Result] = {}

    def add(self, results: Iterable[Result]) -> None:
        for result in map(as_reported, results):
            if result.test:
                cell = self._cells[result.key, result.provider]
                test = result.clause, result.function, result.case
                cell[test] = self._choose(cell.get(test, result), result)
                continue
            at = result.key, result.clause, result.provider
            if result.waiting and result.so_far:
                self._partial_clauses[at] = _add_cases(
                    self._partial_clauses.get(at, result), result
                )
            else:
                self._whole_clauses[at] = self._choose(self._whole_clauses.get(at, result), result)

    def merged(self) -> list[Result]:
        results: list[Result] = []
        for cell in self._cells.values():
            collected = {test[:2] for test, result in cell.items() if result.is_collected}
            results += (r for at, r in cell.items() if r.is_collected or at[:2] not in collected)
        if of_format_1 := self._of_format_1():
            clauses = by_clause(results)
            for at, old in of_format_1.items():
                if at not in clauses or self._choose(fold(clauses[at]), old) is old:
                    clauses[at] = [old]
            results = [result for cases in clauses.values() for result in cases]
        return sorted(results, key=_ORDER)

    def _of_format_1(self) -> dict[ClauseOnProvider, Result]:
        merged = dict(self._whole_clauses)
        for at, result in self._partial_clauses.items():
            if not result.waiting and result.so_far:
                reason = "" if result.so_far == "passed" else result.reason
                result = replace(
                    result, outcome=result.so_far, reason=reason, waiting=None, so_far=None
                )
            merged[at] = self._choose(result, merged.get(at, result))
        return merged

    def disagreements(self) -> Iterator[Problem]:
        if self._clashes:
            cause = f"Two jobs gave `agree` different values for {abbreviate(self._clashes)}."
            cure = "Compare the jobs' servers and records, and report only values that do not vary."
            yield problem("disagreement", cause, cure)

    def _choose(self, one: Result, other: Result) -> Result:
        if one == other:
            return one
        if (one.outcome == "unavailable") != (other.outcome == "unavailable"):  # The usual case.
            return other if one.outcome == "unavailable" else one
        if one.outcome == other.outcome == "passed" and one.agreed != other.agreed:
            self._clashes[f"{one.enrolment} {one.label} on {one.provider}"] = None
        return max(one, other, key=_precedence)


class _Precedence(NamedTuple):
    """A job that ran a test outweighs one that did not; among those that ran it, the worst."""

    ran: bool
    collected_it: bool
    badness: int
    doubt_of_skip: int
    weakness_of_evidence: int
    swallowed_errors: int
    lacks_tables: bool


def _precedence(result: Result) -> _Precedence:
    return _Precedence(
        ran=result.outcome not in ("unavailable", "out_of_scope", "not_run"),
        collected_it=result.is_collected,
        badness=BEST_FIRST.index(result.outcome),
        doubt_of_skip=get_args(Skip).index(result.skip),
        weakness_of_evidence=("exempt", "statement", "change", "none").index(result.evidence),
        swallowed_errors=sum(one.is_swallowed for one in result.rejections),
        lacks_tables=not result.used_tables,
    )


def _add_cases(one: Result, other: Result) -> Result:
    assert one.so_far and other.so_far
    so_far = worst([one.so_far, other.so_far])
    return replace(
        one if one.so_far == so_far else other,
        outcome=worst([so_far, "not_run"]),
        waiting=sorted(set(one.waiting or ()) & set(other.waiting or ())),
        counts=None,
        evidence=strongest([one.evidence, other.evidence]),
        silent=tuple(sorted({*one.silent, *other.silent})),
        agreed=(one.agreed or {}) | (other.agreed or {}) or None,
    )
