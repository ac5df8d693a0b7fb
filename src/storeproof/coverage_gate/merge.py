"""Joins the records of several CI jobs into one."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from storeproof.coverage_gate.record import (
    BEST_FIRST,
    Clause,
    Enrolment,
    Key,
    ProviderState,
    Record,
    Result,
    strongest,
    worst,
)
from storeproof.problems import Problem, problem, some

SAME = "Check records that were all made from one commit, by one workflow run."


def merge(records: Iterable[tuple[str, Record | Problem]]) -> Record:
    """One strict, unjudged record, from each job's name and its record or why it has none.

    It holds one job's results at a time, so memory does not grow with the number of jobs.
    """
    problems: list[Problem] = []
    results: dict[tuple[str, ...], Result] = {}
    finished = {}
    for job, record in records:
        if isinstance(record, Problem):
            problems.append(record)
        elif record.verdict == "unfinished":
            cause = f"The run that wrote {job} never reached its end."
            problems.append(problem("unfinished", cause, "Read that job's log, and run it again."))
        else:
            problems += [*record.errors, *_holes(job, record), *_fold(record, results)]
            finished[job] = record = replace(record, results=[])
    commits = {record.commit: job for job, record in finished.items() if record.commit}
    if len(commits) > 1:
        listed = some(f"{job} is from {commit[:12]}" for commit, job in commits.items())
        problems.append(problem("mismatched-records", f"Commits differ: {listed}.", SAME))
    jobs = list(finished.values())
    enrolments = _enrolments(finished, problems)
    collected = {file for job in jobs for file in job.collected}
    return Record(
        verdict="unfinished",
        mode="strict",
        commit=next(iter(commits), ""),
        providers=_providers(jobs),
        enrolments=enrolments,
        results=list(results.values()),
        require=sorted({name for job in jobs for name in job.require}),
        implementations=sorted({found for job in jobs for found in job.implementations}),
        exempt={name: reason for job in jobs for name, reason in job.exempt.items()},
        out_of_scope={name: why for job in jobs for name, why in job.out_of_scope.items()},
        collected=sorted(collected),
        uncollected={
            f: why for j in jobs for f, why in j.uncollected.items() if f not in collected
        },
        errors=list(dict.fromkeys(problems)),
        omissions=list(dict.fromkeys(omission for job in jobs for omission in job.omissions)),
    )


def _holes(job: str, record: Record) -> Iterator[Problem]:
    expected = {(e.key, p): set(e.clauses) for e in record.enrolments for p in e.providers}
    known = {provider.name for provider in record.providers}
    whole = all(provider in known for _, provider in expected)
    for result in record.results:
        clauses = expected.get((result.key, result.provider), set())
        whole = whole and result.clause in clauses
        clauses.discard(result.clause)
    plain = {enrolment.key for enrolment in record.enrolments if enrolment.plain}
    lacking = any(clauses for (key, _), clauses in expected.items() if key not in plain)
    if not whole or lacking or not record.providers:
        cause = f"The record {job} contradicts itself, so it was edited or not made by Storeproof."
        yield problem("bad-record", cause, "Run that job again, and keep its record as it is.")


def _enrolments(records: Mapping[str, Record], problems: list[Problem]) -> list[Enrolment]:
    merged: dict[Key, tuple[str, Enrolment]] = {}
    for job, record in records.items():
        for enrolment in record.enrolments:
            first, kept = merged.setdefault(enrolment.key, (job, enrolment))
            ids = kept.clauses.keys() | enrolment.clauses.keys()
            if differ := [
                id for id in ids if _differ(kept.clauses.get(id), enrolment.clauses.get(id))
            ]:
                cause = (
                    f"{first} and {job} ran other clauses of {kept.suite}: {some(sorted(differ))}."
                )
                problems.append(problem("mismatched-records", cause, SAME))
            merged[enrolment.key] = (
                first,
                replace(
                    kept,
                    providers=list(dict.fromkeys(kept.providers + enrolment.providers)),
                    clauses=enrolment.clauses | kept.clauses,
                    implementations=sorted({*kept.implementations, *enrolment.implementations}),
                ),
            )
    return [enrolment for _, enrolment in merged.values()]


def _differ(one: Clause | None, other: Clause | None) -> bool:
    if one and other and None in (one.data, other.data):
        return replace(one, data=None) != replace(other, data=None)
    return one != other


def _providers(records: list[Record]) -> list[ProviderState]:
    rank = ("unset", "blocked", "ready", "error")
    states: dict[str, list[ProviderState]] = {}
    for record in records:
        for provider in record.providers:
            states.setdefault(provider.name, []).append(provider)
    return [
        replace(
            max(seen, key=lambda state: rank.index(state.status)),
            server=", ".join(sorted({state.server for state in seen if state.server})),
            variable_set=any(state.variable_set for state in seen),
        )
        for seen in states.values()
    ]


def _weight(result: Result) -> tuple[bool, bool, int, bool]:
    """A job that ran a clause outweighs one that did not; among those that ran it, the worst."""
    left_out = result.outcome in ("unavailable", "out_of_scope", "not_run")
    unseen = result.evidence == "none"
    return not left_out, result.outcome != "unavailable", BEST_FIRST.index(result.outcome), unseen


def _joined(one: Result, other: Result) -> Result:
    if not (one.waiting and other.waiting and one.so_far and other.so_far):
        return max(one, other, key=_weight)
    # Jobs that share out tests one by one may each run some of a clause's cases.
    waiting = sorted(set(one.waiting) & set(other.waiting))
    so_far = worst([one.so_far, other.so_far])
    worse = one if one.so_far == so_far else other
    return replace(
        worse,
        outcome=worst([so_far, "not_run"]) if waiting else so_far,
        reason="" if so_far == "passed" and not waiting else worse.reason,
        waiting=waiting or None,
        so_far=so_far if waiting else None,
        evidence=strongest([one.evidence, other.evidence]),
        silent=tuple(sorted({*one.silent, *other.silent})),
        agreed=(one.agreed or {}) | (other.agreed or {}) or None,
    )


def _fold(record: Record, merged: dict[tuple[str, ...], Result]) -> Iterator[Problem]:
    clashes = []
    for result in record.results:
        at = result.suite, result.enrolment, result.module, result.clause, result.provider
        kept = merged.setdefault(at, result)
        if kept is not result:
            if kept.outcome == result.outcome == "passed" and kept.agreed != result.agreed:
                clashes.append(f"{result.enrolment} {result.clause} on {result.provider}")
            merged[at] = _joined(kept, result)
    if clashes:
        cause = f"Two jobs gave `agree` different values for {some(clashes)}."
        cure = "Compare the jobs' servers and records, and report only values that do not vary."
        yield problem("disagreement", cause, cure)
