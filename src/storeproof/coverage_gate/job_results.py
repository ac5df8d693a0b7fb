"""Chooses among the results that several jobs report for one test, the same in any order."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

from msgspec.structs import replace

from storeproof.coverage_gate.clauses import ClauseOnProvider, by_clause, fold
from storeproof.coverage_gate.record import BEST_FIRST, Result, Skip, strongest, worst
from storeproof.coverage_gate.weighing import as_reported
from storeproof.problems import Problem, abbreviate, problem


class JobResults:
    def __init__(self) -> None:
        self._tests: dict[tuple[ClauseOnProvider, str, str], Result] = {}
        self._clashes: dict[str, None] = {}
        # Record format 1 has a result for each clause, of which a job may have run only some cases.
        self._whole_clauses: dict[ClauseOnProvider, Result] = {}
        self._partial_clauses: dict[ClauseOnProvider, Result] = {}

    def add(self, results: Iterable[Result]) -> None:
        for result in map(as_reported, results):
            at = result.key, result.clause, result.provider
            if result.test:
                test = at, result.function, result.case
                self._tests[test] = self._choose(self._tests.get(test, result), result)
            elif result.waiting and result.so_far:
                self._partial_clauses[at] = _add_cases(
                    self._partial_clauses.get(at, result), result
                )
            else:
                self._whole_clauses[at] = self._choose(self._whole_clauses.get(at, result), result)

    def merged(self) -> list[Result]:
        collected = {test[:2] for test, result in self._tests.items() if result.is_collected}
        clauses = by_clause(
            result
            for test, result in sorted(self._tests.items())
            if result.is_collected or test[:2] not in collected
        )
        for at, old in self._of_format_1().items():
            if at not in clauses or self._choose(fold(clauses[at]), old) is old:
                clauses[at] = [old]
        return [result for at in sorted(clauses) for result in clauses[at]]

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
        if one is other:
            return one
        if one.outcome == other.outcome == "passed" and one.agreed != other.agreed:
            self._clashes[f"{one.enrolment} {one.label} on {one.provider}"] = None
        return max(one, other, key=_precedence)


class _Precedence(NamedTuple):
    """A job that ran a test outweighs one that did not; among those that ran it, the worst."""

    ran: bool
    had_provider: bool
    collected_it: bool
    badness: int
    doubt_of_skip: int
    weakness_of_evidence: int
    swallowed_errors: int
    lacks_tables: bool


def _precedence(result: Result) -> _Precedence:
    return _Precedence(
        ran=result.outcome not in ("unavailable", "out_of_scope", "not_run"),
        had_provider=result.outcome != "unavailable",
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
