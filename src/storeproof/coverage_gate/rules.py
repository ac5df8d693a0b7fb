"""The gate: a pure function from a record to its verdict."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

from msgspec.structs import replace

from storeproof.coverage_gate.accepting import how_to_accept, idle_entries
from storeproof.coverage_gate.baseline import Baseline, changes, regressions
from storeproof.coverage_gate.record import (
    NO_SCHEMA,
    NOT_SELECTED,
    Agreed,
    Key,
    Mode,
    Record,
    Rejection,
    Result,
    Verdict,
)
from storeproof.coverage_gate.weighing import weigh
from storeproof.problems import Problem, abbreviate, count_of, problem

FAILED = "clause-failed"
SCHEMA_FAILED = "schema-failed"
_SHARD = "A job that runs only some of the tests needs --storeproof-gate=shard."


def default_mode(environ: Mapping[str, str]) -> Mode:
    in_ci = environ.get("CI", "").strip().lower() not in ("", "0", "false", "no")
    return "strict" if in_ci else "local"


def judge(record: Record, baseline: Baseline | Problem | None = None) -> Record:
    """Gives the record with its problems and verdict.

    `baseline` may be the reason why there is none.
    """
    record = replace(record, results=weigh(record), changes=None)
    record.notes = [*_joined_remarks(record), *(idle_entries(record) if record.accepted else ())]
    if isinstance(baseline, Baseline) and record.mode != "shard":
        record.changes = changes(record, baseline, broken_providers(record))
    always = [*_errors(record), *_disagreements(record), *_failures(record), *_unreached(record)]
    if isinstance(baseline, Problem) and baseline.code == "bad-baseline":
        always.append(baseline)
    strict = [] if record.mode == "shard" else list(_strict_problems(record, baseline))
    verdict: Verdict = "pass"
    if always or (strict and record.mode == "strict"):
        verdict = "fail"
    elif strict or record.mode == "shard":
        verdict = "partial"
    return replace(record, verdict=verdict, problems=list(dict.fromkeys(always + strict)))


def _joined_remarks(record: Record) -> list[str]:
    """Gives one note for the remarks that differ only in their provider."""
    names = sorted((provider.name for provider in record.providers), key=len, reverse=True)
    provider = re.compile(rf"\b[Oo]n ({'|'.join(map(re.escape, names))})(?![\w-])")
    alike: dict[tuple[str, str], set[str]] = defaultdict(set)
    for remark in record.remarks:
        if found := names and provider.search(remark):
            alike[remark[: found.start(1)], remark[found.end(1) :]].add(found[1])
        else:
            alike[remark, ""] = set()
    return [
        start + ", ".join(one.name for one in record.providers if one.name in on) + end
        for (start, end), on in alike.items()
    ]


def always_fails(found: Problem, record: Record) -> bool:
    codes = (FAILED, "disagreement", "bad-baseline", "cannot-write", "nothing-reached")
    return found.code in codes or found in record.errors


def _strict_problems(record: Record, baseline: Baseline | Problem | None) -> Iterator[Problem]:
    broken = broken_providers(record)
    yield from record.omissions
    yield from uncovered(record, {provider.name for provider in record.providers} - broken)
    yield from _nothing_ran(record, broken)
    doubted = [result for result in record.results if result.provider not in broken]
    yield from _not_run(record, [result for result in doubted if result.outcome == "not_run"])
    yield from _uncollected(record)
    doubted = [result for result in doubted if result.outcome == "unproven"]
    yield from _unproven(record, [result for result in doubted if not result.swallowed])
    yield from _swallowed(record, doubted)
    yield from _unenrolled(record, broken)
    if isinstance(baseline, Problem):
        yield baseline
    yield from regressions(record.changes or [])


def broken_providers(record: Record) -> set[str]:
    """Gives the providers that have a problem already, and need none for each test they missed."""
    broken = {provider.name for provider in record.providers if provider.status == "error"}
    if any(error.code == SCHEMA_FAILED for error in record.errors):
        broken |= {r.provider for r in record.results if r.reason.startswith(NO_SCHEMA)}
    return broken


def _errors(record: Record) -> list[Problem]:
    """Gives the record's errors, each once.

    A schema fails in each worker and on each provider, and one traceback is enough.
    """
    errors: dict[object, Problem] = {}
    for error in record.errors:
        errors.setdefault(error.cause if error.code == SCHEMA_FAILED else error, error)
    return list(errors.values())


def _failures(record: Record) -> Iterator[Problem]:
    failed = [result for result in record.results if result.outcome == "failed"]
    if failed:
        is_plain = _are_plain(failed, record)
        names = (
            f"{r.enrolment} {r.label if is_plain else r.clause} on {r.provider}" for r in failed
        )
        listed = abbreviate(dict.fromkeys(names))
        cure = "Fix the implementation, or declare a KnownFailure with its reason."
        if is_plain:
            cure = "Fix the code, or mark the test xfail with its reason."
        yield problem(FAILED, f"{_count(failed, record)} failed: {listed}.", cure)


def _unreached(record: Record) -> Iterator[Problem]:
    """Reports each provider that no test of an existing suite reached.

    A run of only some tests may have picked those that need no database.
    """
    existing = {enrolment.key for enrolment in record.enrolments if enrolment.existing}
    for provider in record.providers if existing else ():
        results = [r for r in record.results if r.provider == provider.name and r.key in existing]
        outcomes = {"unsupported" if result.skip else result.outcome for result in results}
        if outcomes.isdisjoint(["no_database", "unproven", "unsupported"]) or "failed" in outcomes:
            continue
        vouched = _vouched_for(record)
        if any(r.evidence in ("statement", "change") or vouched(r) for r in results):
            continue
        astray = (r for r in results if r.elsewhere and not (r.accepted or r.unobserved))
        went = next((f" Statements went to {result.elsewhere}." for result in astray), "")
        if went or not ("not_run" in outcomes or NOT_SELECTED in record.uncollected.values()):
            yield problem(
                "nothing-reached",
                f"No test reached the database of {provider.name}.{went}",
                "In [tool.storeproof.app], give the application its address with `env`, `django` "
                "or `hook`, and see that no conftest or .env file overrides it. If the tests all "
                "skip there, take it out of `providers`.",
            )


def _vouched_for(record: Record) -> Callable[[Result], bool]:
    """Whether `unobserved` stands in for evidence. It cannot for a test seen to work elsewhere."""
    whole = {enrolment.key for enrolment in record.enrolments if enrolment.unobserved}
    return lambda one: one.key in whole or bool(one.unobserved and not one.elsewhere)


def _not_run(record: Record, results: list[Result]) -> Iterator[Problem]:
    by_reason: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        by_reason[result.reason].append(result)
    for reason, alike in by_reason.items():
        cure = (
            "Run without the filter or skip. Declare a real gap with a capability or a "
            f"KnownFailure, or list the test under `out_of_scope` in [tool.storeproof]. {_SHARD}"
        )
        if _are_plain(alike, record):
            cure = (
                "Run without the filter or skip. Declare a real gap with a skip mark and its "
                f"reason, or list the test under `out_of_scope` in [tool.storeproof]. {_SHARD}"
            )
        if alike[0].skip not in ("", "undeclared"):
            cure = "Make the tests run there. A fixture that cannot set up should fail, not skip."
        if skipped := [result for result in alike if result.skip]:
            cure += f"\n{how_to_accept(skipped)}"
        cause = f"{_count(alike, record)} did not run ({reason}): {_listed(alike)}."
        yield problem("not-run", cause, cure)


def _unproven(record: Record, results: list[Result]) -> Iterator[Problem]:
    """Reports the unproven passes as one problem, since each reason may name a file of its own."""
    if results:
        reasons = abbreviate(dict.fromkeys(result.reason for result in results), 2)
        cure = (
            "Build the store from the `db` that the test is given, and do not return early. "
            'If Storeproof cannot see this store at work, declare unobserved = "reason".'
        )
        if _are_existing(results, record):
            cure = (
                "Have the test use the address that [tool.storeproof.app] gives, and no database "
                "of its own. For a SQLite engine that the tests make, set redirect = true there."
            )
        elif _are_plain(results, record):
            cure = (
                "Give the code under test the `provider_db` that the test gets. If Storeproof "
                'cannot see it at work, mark the test storeproof(unobserved="reason").'
            )
        yield problem(
            "unproven",
            f"{_count(results, record)} passed with no sign of reaching the database: "
            f"{_listed(results)} ({reasons}).",
            f"{cure}\n{how_to_accept(results)}",
        )


def _swallowed(record: Record, results: list[Result]) -> Iterator[Problem]:
    by_line: dict[tuple[str, str], tuple[Rejection, list[Result]]] = {}
    for result in results:
        if found := result.swallowed:
            by_line.setdefault((found.source, result.provider), (found, []))[1].append(result)
    for (source, provider), (found, alike) in by_line.items():
        yield problem(
            "swallowed-error",
            f"{provider} rejected the statement at {source}, which worked on {found.worked_on}, "
            f"and {_count(alike, record)} passed even so: {_listed(alike)}.",
            f"The statement: {found.statement}\nThe error: {found.error}\n"
            f"Make the statement valid on {provider}, or let the error through.\n"
            + how_to_accept(alike),
        )


def _listed(results: list[Result]) -> str:
    cells = dict.fromkeys(f"{result.enrolment} on {result.provider}" for result in results)
    tests = dict.fromkeys(result.clause for result in results)
    return f"{abbreviate(tests, 3)}, of {abbreviate(cells, 3)}"


def _uncollected(record: Record) -> Iterator[Problem]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for file, reason in sorted(record.uncollected.items()):
        by_reason[reason].append(file)
    for reason, files in by_reason.items():
        cause = f"The tests in {abbreviate(files)} did not run ({reason})."
        cure = "Let pytest collect them, with what they import installed."
        if reason == NOT_SELECTED:
            cure = f"Run them too, or name them under `out_of_scope` in [tool.storeproof]. {_SHARD}"
        yield problem("not-run", cause, cure)


def uncovered(record: Record, names: Collection[str]) -> Iterator[Problem]:
    passes, vouched = [r for r in record.results if r.outcome == "passed"], _vouched_for(record)
    covered = {result.provider for result in passes if result.used_tables or vouched(result)}
    for provider in record.providers:
        required = provider.name in record.require
        is_due = provider.name in names and (required or provider.variable_set)
        # A provider in error has a problem of its own already.
        if not is_due or provider.name in covered or provider.status == "error":
            continue
        why = "is required" if required else "has its variable set"
        cause = f"{provider.name} {why}, but passed nothing"
        if provider.status == "unset":
            cause, cure = f"{cause}: {provider.reason}", "Set the variable for this job."
        elif provider.status == "blocked":
            cause = f"{cause}: it is blocked ({provider.reason})"
            cure = "Remove `blocked`, or else neither require it nor set its variable."
        elif any(result.provider == provider.name for result in passes):
            cause = f"{provider.name} {why}, but no test that passed used a table there"
            cure = "Let the tests that use its tables run. `SELECT 1` shows only that it answers."
        else:
            cure = "Name it in `providers`, and let its tests run; or do not set or require it."
        yield problem("provider-not-covered", f"{cause}.", cure)


def _nothing_ran(record: Record, broken: set[str]) -> Iterator[Problem]:
    shard = "A job with no database tests needs --storeproof-gate=shard."
    if not record.results:
        if record.errors or set(record.uncollected.values()) - {NOT_SELECTED}:
            return
        cure = "Check the paths given to pytest, or write a first suite with `storeproof init`."
        cause = "This project uses Storeproof, but no test of it ran."
        yield problem("nothing-ran", cause, f"{cure} {shard}")
    elif not broken and all(r.outcome not in ("passed", "failed") for r in record.results):
        cause = "No test passed on any provider."
        cure = "Enrol the implementation on a provider that is available here."
        if _are_plain(record.results, record):
            cure = "Let the tests run on a provider that is available here."
        if any(result.outcome == "no_database" for result in record.results):
            cause = "No test used its database."
            cure = "Give the code under test the `provider_db` that the test gets."
            if _are_existing(record.results, record):
                cure = "Run the tests that use the address that [tool.storeproof.app] gives."
        yield problem("nothing-ran", cause, f"{cure} {shard}")


def _unenrolled(record: Record, broken: set[str]) -> Iterator[Problem]:
    proven = {result.key for result in record.results if result.outcome == "passed"}
    ran = {
        (enrolment.contract, name)
        for enrolment in record.enrolments
        if enrolment.key in proven
        for name in enrolment.implementations
    }
    # What an enrolment builds is known only once it runs.
    waiting = {e.contract for e in record.enrolments if broken.issuperset(e.providers)}
    missing: dict[str, list[str]] = defaultdict(list)
    for found in record.implementations:
        if (found.contract, found.name) not in ran and found.contract not in waiting:
            missing[found.suite].append(found.name)
    for suite, names in missing.items():
        yield problem(
            "not-enrolled",
            f"No enrolment of {suite} ran {abbreviate(names, 10)}.",
            f"Subclass {suite} with a `create` that builds exactly that class, "
            "or give the class a reason under `exempt` in [tool.storeproof].",
        )


def _disagreements(record: Record) -> Iterator[Problem]:
    asked = {(result.key, result.clause) for result in record.results if result.agreed}
    peers: dict[tuple[Key, str], list[Result]] = defaultdict(list)
    for result in record.results if asked else ():
        if (
            result.outcome in ("passed", "no_database", "unproven")
            and (result.key, result.clause) in asked
        ):
            peers[result.key, result.clause].append(result)
    for (key, clause), results in peers.items():
        cases: dict[str, dict[str, Agreed | None]] = {
            case: {} for result in results for case in result.agreed or {}
        }
        for result in results:
            # A case that gave nothing disagrees too, but not one that was skipped or left out.
            for case in result.names & cases.keys() if result.test else cases:
                if not cases[case].get(result.provider):
                    cases[case][result.provider] = (result.agreed or {}).get(case)
        for case, said in cases.items():
            if len({value and value.digest for value in said.values()}) > 1:
                values = "; ".join(
                    f"{name} gave {value.shown if value else 'nothing'}"
                    for name, value in said.items()
                )
                test = f"{key.enrolment} {clause}" + (f" [{case}]" if case else "")
                cure = "Decide which is right, and make the implementation give it everywhere."
                yield problem("disagreement", f"Providers disagree on {test}: {values}.", cure)


def _are_plain(results: list[Result], record: Record) -> bool:
    plain = {enrolment.key for enrolment in record.enrolments if enrolment.plain}
    return all(result.key in plain for result in results)


def _are_existing(results: list[Result], record: Record) -> bool:
    existing = {enrolment.key for enrolment in record.enrolments if enrolment.existing}
    return all(result.key in existing for result in results)


def _count(results: list[Result], record: Record) -> str:
    """Says in words how many these are. Plain tests are counted as pytest counts them."""
    noun, count = "clause", len({(one.key, one.clause, one.provider) for one in results})
    if _are_plain(results, record):
        cases = ((r.counts or {}).get(r.outcome, max(r.cases, 1)) for r in results)
        noun, count = "test", sum(cases)
    return count_of(count, noun)
