"""Reconciles what was expected of a run with what its tests reported."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from storeproof.coverage_gate.record import (
    BEST_FIRST,
    Agreed,
    Enrolment,
    Evidence,
    Implementation,
    Key,
    Outcome,
    Result,
    Timeline,
    strongest,
    worst,
)
from storeproof.problems import Problem, abbreviate, problem

Gap = tuple[Outcome, str]


class Expected(msgspec.Struct, array_like=True):
    """One case of one test on one provider."""

    key: Key
    clause: str
    provider: str
    test: str
    case: str = ""
    gap: Gap | None = None
    """The outcome, when it is settled before anything runs."""
    absence: str = "deselected"
    """Why it did not run, if nothing is heard of it."""
    out_of_scope: str = ""
    """The project's reason, if the test need not run."""

    @property
    def id(self) -> str:
        return "::".join([*self.key, self.test, self.provider, self.case])


class Plan(msgspec.Struct):
    """What collection found."""

    enrolments: list[Enrolment] = []
    expected: list[Expected] = []
    implementations: list[Implementation] = []
    collected: list[str] = []
    uncollected: dict[str, str] = {}
    errors: list[Problem] = []
    omissions: list[Problem] = []


class PhaseResult(msgspec.Struct, omit_defaults=True):
    """What one phase of one test showed. It travels on the test's report."""

    id: str
    outcome: Outcome | None = None
    reason: str = ""
    ended: bool = False
    evidence: Evidence = "exempt"
    elsewhere: str = ""
    drivers: list[str] = []
    classes: list[str] = []
    agreed: Agreed | None = None
    known_failures: list[str] = []
    """The known failures that apply to this case, and that must not all pass."""
    orders: int | None = None
    exhaustive: bool | None = None
    limits: list[str] = []
    timeline: Timeline | None = None
    seconds: float = 0.0
    refusal: Problem | None = None
    """What the guard refused, or a schema that failed."""
    provider_error: tuple[str, Problem] | None = None
    """A provider that is unusable, and why."""


class _Case:
    """One expected case, with the phases that reported on it."""

    def __init__(self, expected: Expected, phases: list[PhaseResult]) -> None:
        self.expected = expected
        self.phases = phases
        self.passes = [phase for phase in phases if phase.outcome == "passed"]
        self.outcome, self.reason = expected.gap or self._reported_outcome()
        if self.outcome == "not_run" and expected.out_of_scope:
            self.outcome, self.reason = "out_of_scope", expected.out_of_scope

    def _reported_outcome(self) -> Gap:
        if not self.phases:
            return "not_run", self.expected.absence
        reported: list[Gap] = [(p.outcome, p.reason) for p in self.phases if p.outcome]
        if not any(phase.ended for phase in self.phases):
            reported.append(("not_run", "the run ended during the test"))
        if not reported:
            return "not_run", "only its set-up ran"
        return max(reported, key=lambda gap: BEST_FIRST.index(gap[0]))

    @property
    def has_no_evidence(self) -> bool:
        return strongest(phase.evidence for phase in self.passes) == "none"

    def is_covered_by(self, known_failure: str) -> bool:
        """A case that did not run cannot say, and may be the one that fails."""
        if not self.phases:
            return known_failure in ("", self.expected.case)
        return any(known_failure in phase.known_failures for phase in self.phases)


class Tally:
    def __init__(self) -> None:
        self.drivers: dict[str, set[str]] = defaultdict(set)
        """By provider, once the tally is closed."""
        self._plans: list[Plan] = []
        self._phases: dict[str, list[PhaseResult]] = defaultdict(list)

    def expect(self, plan: Plan) -> None:
        """Each worker has a plan, and they are the same unless their collections differ."""
        if plan not in self._plans:
            self._plans.append(plan)

    def add(self, phase: PhaseResult) -> None:
        self._phases[phase.id].append(phase)

    def close(self) -> tuple[Plan, list[Result]]:
        """The plan with all that was learnt by running it, and the results."""
        plan = self._plans[0] if self._plans else Plan()
        clauses: dict[tuple[Key, str, str], list[_Case]] = defaultdict(list)
        classes: dict[Key, set[str]] = defaultdict(set)
        for expected in plan.expected:
            case = _Case(expected, self._phases.get(expected.id, []))
            clauses[expected.key, expected.clause, expected.provider].append(case)
            self.drivers[expected.provider].update(d for p in case.passes for d in p.drivers)
            classes[expected.key].update(name for phase in case.passes for name in phase.classes)
        errors = [*plan.errors, *_passing_failures(clauses)]
        if len(self._plans) > 1:
            cause = "The xdist workers collected different tests."
            cure = "Make parameters and providers the same in every process, in a fixed order."
            errors.append(problem("unfinished", cause, cure))
        enrolments = [replace(e, implementations=sorted(classes[e.key])) for e in plan.enrolments]
        results = [_result(clauses[at]) for at in sorted(clauses)]
        return replace(plan, enrolments=enrolments, errors=errors), results


def _result(cases: list[_Case]) -> Result:
    """Of one clause on one provider: the worst of its cases."""
    in_scope = sum(not case.expected.out_of_scope for case in cases)
    has_several_tests = len({case.expected.test for case in cases}) > 1
    # Cases that were left out on purpose must not hide what became of the others.
    cases = [case for case in cases if case.outcome != "out_of_scope"] or cases
    worst_case = max(cases, key=lambda case: BEST_FIRST.index(case.outcome))
    expected = worst_case.expected
    result = Result(
        suite=expected.key.suite,
        enrolment=expected.key.enrolment,
        module=expected.key.module,
        clause=expected.clause,
        provider=expected.provider,
        outcome=worst_case.outcome,
        reason=worst_case.reason,
        cases=in_scope,
        in_scope=in_scope > 0,
    )
    phases = [phase for case in cases for phase in case.phases]
    result.seconds = round(sum(phase.seconds for phase in phases), 3)
    counts = Counter(case.outcome for case in cases)
    result.counts = dict(counts) if len(counts) > 1 else None
    by_name = {_name(case.expected, has_several_tests): case for case in cases}

    bodies = [phase for case in cases for phase in case.passes] or phases
    result.evidence = strongest(phase.evidence for phase in bodies)
    result.elsewhere = next((phase.elsewhere for phase in bodies if phase.elsewhere), "")
    if len(cases) > 1:
        result.silent = tuple(name for name, case in by_name.items() if case.has_no_evidence)

    agreed = {name: p.agreed for name, case in by_name.items() for p in case.passes if p.agreed}
    result.agreed = agreed or None

    unreported = [c.expected for c in cases if c.outcome == "not_run" and not c.phases]
    if unreported and phases:
        result.waiting = [f"{one.test} {one.case}" for one in unreported]
        result.so_far = worst(case.outcome for case in cases if case.phases)

    if searches := [phase for phase in phases if phase.orders is not None]:
        result.orders = sum(phase.orders or 0 for phase in searches)
        result.exhaustive = all(phase.exhaustive for phase in searches)
        result.limits = tuple(dict.fromkeys(limit for phase in searches for limit in phase.limits))
    result.timeline = next((p.timeline for p in worst_case.phases if p.timeline), None)
    return result


def _name(expected: Expected, with_test: bool) -> str:
    return f"{expected.test} {expected.case}".strip() if with_test else expected.case


def _passing_failures(clauses: dict[tuple[Key, str, str], list[_Case]]) -> Iterator[Problem]:
    stale: dict[tuple[Key, str], list[str]] = defaultdict(list)
    for (key, clause, provider), cases in clauses.items():
        phases = (phase for case in cases for phase in case.phases)
        for failure in {failure for phase in phases for failure in phase.known_failures}:
            covered = [case for case in cases if case.is_covered_by(failure)]
            if all(case.outcome == "passed" for case in covered):
                stale[key, f"{clause} [{failure}]" if failure else clause].append(provider)
    for (key, clause), providers in stale.items():
        cause = (
            f"{key.enrolment} {clause} is declared to fail, but passed on {abbreviate(providers)}."
        )
        cure = "Remove the KnownFailure or xfail mark, or narrow it to where it still fails."
        yield problem("known-failure-passed", cause, cure)
