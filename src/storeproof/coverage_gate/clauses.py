"""Derives a clause's outcome from the results of its cases."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from storeproof.coverage_gate.record import BEST_FIRST, Key, Result, strongest

ClauseOnProvider = tuple[Key, str, str]


def by_clause(results: Iterable[Result]) -> dict[ClauseOnProvider, list[Result]]:
    groups: dict[ClauseOnProvider, list[Result]] = defaultdict(list)
    for result in results:
        groups[result.key, result.clause, result.provider].append(result)
    return groups


def fold(cases: list[Result]) -> Result:
    """One result that stands for all the cases of a clause on a provider, with the worst outcome.

    Cases that were left out on purpose, or that needed no database, do not hide the others.
    """
    if len(cases) == 1:
        return replace(cases[0], case="") if cases[0].case else cases[0]
    counted = [case for case in cases if case.outcome != "out_of_scope"] or cases
    telling = [case for case in counted if case.outcome != "no_database"] or counted
    counts = Counter(case.outcome for case in counted)
    searches = [case for case in counted if case.orders is not None]
    return replace(
        max(telling, key=lambda case: BEST_FIRST.index(case.outcome)),
        function="",
        case="",
        cases=sum(case.cases for case in cases),
        counts=dict(counts) if len(counts) > 1 else None,
        evidence=strongest(case.evidence for case in counted),
        agreed={name: one for case in counted for name, one in (case.agreed or {}).items()} or None,
        orders=sum(case.orders or 0 for case in searches) if searches else None,
        exhaustive=all(case.exhaustive for case in searches) if searches else None,
        limits=tuple(dict.fromkeys(limit for case in searches for limit in case.limits)),
        seconds=round(sum(case.seconds for case in cases), 3),
        in_scope=any(case.in_scope for case in cases),
    )
