"""Joins the records of several CI jobs into one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from storeproof.coverage_gate.clauses import by_clause
from storeproof.coverage_gate.job_results import JobResults
from storeproof.coverage_gate.record import (
    NOT_SELECTED,
    Clause,
    Enrolment,
    Key,
    ProviderState,
    Record,
    Result,
)
from storeproof.problems import Problem, abbreviate, problem

SAME = "Check records that were all made from one commit, by one workflow run."


def merge(records: Iterable[tuple[str, Record | Problem]]) -> Record:
    """One strict, unjudged record, from each job's name and its record or why it has none.

    It holds one job's results at a time, so memory does not grow with the number of jobs.
    """
    problems: list[Problem] = []
    results = JobResults()
    finished = {}
    for job, record in records:
        if isinstance(record, Problem):
            problems.append(record)
        elif record.verdict == "unfinished":
            cause = f"The run that wrote {job} never reached its end."
            problems.append(problem("unfinished", cause, "Read that job's log, and run it again."))
        else:
            problems += [*record.errors, *_contradictions(job, record)]
            results.add(record.results)
            finished[job] = record = replace(record, results=[])
    commits = {record.commit: job for job, record in finished.items() if record.commit}
    if len(commits) > 1:
        listed = abbreviate(f"{job} is from {commit[:12]}" for commit, job in commits.items())
        problems.append(problem("mismatched-records", f"Commits differ: {listed}.", SAME))
    jobs, merged = list(finished.values()), results.merged()
    problems += results.disagreements()
    enrolments = _enrolments(finished, problems)
    collected = {file for job in jobs for file in job.collected}
    return Record(
        verdict="unfinished",
        mode="strict",
        commit=next(iter(commits), ""),
        project=next((job.project for job in jobs if job.project), ""),
        ended_at=max((job.ended_at for job in jobs), default=""),
        providers=_providers(jobs),
        enrolments=enrolments,
        results=merged,
        require=sorted({name for job in jobs for name in job.require}),
        implementations=sorted({found for job in jobs for found in job.implementations}),
        exempt={name: reason for job in jobs for name, reason in job.exempt.items()},
        out_of_scope={name: why for job in jobs for name, why in job.out_of_scope.items()},
        allow={where: why for job in jobs for where, why in job.allow.items()},
        accepted={key: why for job in jobs for key, why in job.accepted.items()},
        remarks=list(dict.fromkeys(remark for job in jobs for remark in job.remarks)),
        collected=sorted(collected),
        uncollected={
            f: why for j in jobs for f, why in j.uncollected.items() if f not in collected
        },
        errors=list(dict.fromkeys(problems)),
        omissions=list(dict.fromkeys(omission for job in jobs for omission in job.omissions)),
    )


class Part(NamedTuple):
    """One process of `storeproof run`."""

    providers: list[str]
    record: Record


def join(parts: list[Part]) -> Record:
    """One unjudged record. Each process speaks for its own providers, and expects all the rest."""
    finished = [part for part in parts if part.record.verdict != "unfinished"]
    owners = {name: part.record for part in finished for name in part.providers}
    record = merge((part.providers[0], part.record) for part in finished)
    record.mode = parts[0].record.mode
    record.errors += [e for part in parts if part not in finished for e in part.record.errors]
    own = by_clause(
        result
        for name, owner in owners.items()
        for result in owner.results
        if result.provider == name
    )
    merged, record.results = by_clause(record.results), []
    for at, results in merged.items():
        if at in own or at[2] not in owners:
            record.results += own.get(at, results)
        else:
            record.results += [_absent(result, owners[at[2]]) for result in results]
    for file, why in list(record.uncollected.items()):
        if why.startswith("Skipped") and not record.errors:
            _add_skipped_file(record, file, [part.providers[0] for part in finished])
    return record


def _absent(result: Result, owner: Record) -> Result:
    """Gives the result of a test that other processes collected, and its provider's own did not."""
    why = owner.uncollected.get(result.module, "it is not defined on this provider")
    if owner.errors or why == NOT_SELECTED:
        return replace(result, outcome="not_run", reason=why.removeprefix("Skipped: "))
    reason = why.removeprefix("Skipped: ")
    return replace(result, outcome="unsupported", reason=reason, skip="declared")


def _add_skipped_file(record: Record, file: str, providers: list[str]) -> None:
    """Adds a module that skips itself everywhere as one gap, since it has no tests to show."""
    name, clause = file.rpartition("/")[2], "(the whole file)"
    suite, why = name.removesuffix(".py"), record.uncollected.pop(file).removeprefix("Skipped: ")
    clauses = {clause: Clause("", data="")}
    record.enrolments.append(
        Enrolment(suite, name, file, providers, clauses, plain=True, existing=True)
    )
    record.results += [
        Result(suite, name, clause, provider, "unsupported", why, file, test=file)
        for provider in providers
    ]


def _contradictions(job: str, record: Record) -> Iterator[Problem]:
    expected = {(e.key, p): set(e.clauses) for e in record.enrolments for p in e.providers}
    known = {provider.name for provider in record.providers}
    has_unknown_provider = not known or any(provider not in known for _, provider in expected)
    found: dict[tuple[Key, str], set[tuple[str, str, str]]] = defaultdict(set)
    for one in record.results:
        found[one.key, one.provider].add((one.clause, one.function, one.case))
    clauses = {cell: {test[0] for test in tests} for cell, tests in found.items()}
    has_extra_result = sum(map(len, found.values())) < len(record.results) or any(
        not ids <= expected.get(cell, set()) for cell, ids in clauses.items()
    )
    plain = {enrolment.key for enrolment in record.enrolments if enrolment.plain}
    lacks_a_result = any(
        ids - clauses.get(cell, set()) for cell, ids in expected.items() if cell[0] not in plain
    )
    if has_unknown_provider or has_extra_result or lacks_a_result:
        cause = f"The record {job} contradicts itself, so it was edited or not made by Storeproof."
        yield problem("bad-record", cause, "Run that job again, and keep its record as it is.")


def _enrolments(records: Mapping[str, Record], problems: list[Problem]) -> list[Enrolment]:
    merged: dict[Key, tuple[str, Enrolment]] = {}
    for job, record in records.items():
        for enrolment in record.enrolments:
            first, kept = merged.setdefault(enrolment.key, (job, enrolment))
            ids = kept.clauses.keys() | enrolment.clauses.keys()
            if kept.existing and enrolment.existing:
                # Its modules are imported once per provider, and may define other tests on each.
                ids = set()
            if differ := [
                id for id in ids if _differ(kept.clauses.get(id), enrolment.clauses.get(id))
            ]:
                listed = abbreviate(sorted(differ))
                cause = f"{first} and {job} ran other clauses of {kept.suite}: {listed}."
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
    if one is None or other is None:
        return one is not other
    same_data = one.data == other.data or None in (one.data, other.data)
    return (one.fingerprint, one.needs) != (other.fingerprint, other.needs) or not same_data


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
            drivers=sorted({driver for state in seen for driver in state.drivers}),
            dialects=sorted({dialect for state in seen for dialect in state.dialects}),
            working_lines=sorted({line for state in seen for line in state.working_lines}),
            variable_set=any(state.variable_set for state in seen),
        )
        for seen in states.values()
    ]
