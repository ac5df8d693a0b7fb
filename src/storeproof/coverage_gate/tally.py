"""Reconciles what was expected of a run with what its tests reported.

Collection gives a `Plan`, with an `Expected` for each test on each provider. Each phase of a test
then gives a `PhaseResult` with the same id. The tally starts from the plan, so a test that says
nothing still gets a result. It takes the worst outcome among the phases:

    expected                reported                         result
    test_add on sqlite      set-up, a pass, clean-up         passed
    test_add on postgres    set-up, a pass, failed clean-up  failed
    test_list on sqlite     set-up, and no more              not_run: the run ended during it
    test_list on postgres   nothing, since -k left it out    not_run: deselected
    test_add on oracle      nothing; its variable is unset   unavailable, as the plan said
"""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from storeproof.coverage_gate.record import (
    BEST_FIRST,
    DESELECTED,
    Agreed,
    Enrolment,
    Evidence,
    Failure,
    Implementation,
    Key,
    Outcome,
    Rejection,
    Result,
    Skip,
    Timeline,
    strongest,
)
from storeproof.problems import Problem, abbreviate, problem

Gap = tuple[Outcome, str]


class Expected(msgspec.Struct, array_like=True):
    """One case of one test on one provider."""

    key: Key
    clause: str
    provider: str
    function: str
    case: str = ""
    gap: Gap | None = None
    """The outcome, when it is settled before anything runs."""
    absence: str = DESELECTED
    """Why it did not run, if nothing is heard of it."""
    out_of_scope: str = ""
    """The project's reason, if the test need not run."""
    test: str = ""
    """pytest's id."""
    is_collected: bool = True
    unobserved: str = ""

    @property
    def id(self) -> str:
        return "::".join([*self.key, self.function, self.provider, self.case])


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
    used_tables: bool = True
    elsewhere: str = ""
    skip: Skip = ""
    rejections: list[Rejection] = []
    working_lines: list[str] = []
    """Only those that this process has not reported before."""
    drivers: list[str] = []
    dialects: list[str] = []
    classes: list[str] = []
    agreed: Agreed | None = None
    known_failures: list[str] = []
    """The known failures that apply to this case, and that must not all pass."""
    orders: int | None = None
    exhaustive: bool | None = None
    limits: list[str] = []
    timeline: Timeline | None = None
    failure: Failure | None = None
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
        deciding = (phase for phase in phases if phase.outcome == self.outcome)
        self.skip: Skip = "" if expected.gap else next((phase.skip for phase in deciding), "")
        if self.outcome == "not_run" and expected.out_of_scope:
            self.outcome, self.reason, self.skip = "out_of_scope", expected.out_of_scope, ""

    def _reported_outcome(self) -> Gap:
        if not self.phases:
            return "not_run", self.expected.absence
        reported: list[Gap] = [(p.outcome, p.reason) for p in self.phases if p.outcome]
        if not any(phase.ended for phase in self.phases):
            reported.append(("not_run", "the run ended during the test"))
        if not reported:
            return "not_run", "only its set-up ran"
        return max(reported, key=lambda gap: BEST_FIRST.index(gap[0]))

    def is_covered_by(self, known_failure: str) -> bool:
        """Says whether a known failure applies to this case.

        A case that did not run cannot say, and may be the one that fails.
        """
        if not self.phases:
            return known_failure in ("", self.expected.case)
        return any(known_failure in phase.known_failures for phase in self.phases)


class Tally:
    def __init__(self) -> None:
        self.drivers: dict[str, set[str]] = defaultdict(set)
        """By provider, once the tally is closed."""
        self.dialects: dict[str, set[str]] = defaultdict(set)
        self.working_lines: dict[str, set[str]] = defaultdict(set)
        self._plans: list[Plan] = []
        self._phases: dict[str, list[PhaseResult]] = defaultdict(list)

    def expect(self, plan: Plan) -> None:
        """Adds a plan.

        Each worker has a plan, and they are the same unless their collections differ.
        """
        if plan not in self._plans:
            self._plans.append(plan)

    def add(self, phase: PhaseResult) -> None:
        self._phases[phase.id].append(phase)

    def close(self) -> tuple[Plan, list[Result]]:
        """Gives the plan, with all that was learnt by running it, and the results."""
        plan = self._plans[0] if self._plans else Plan()
        clauses: dict[tuple[Key, str, str], list[_Case]] = defaultdict(list)
        classes: dict[Key, set[str]] = defaultdict(set)
        for expected in plan.expected:
            case = _Case(expected, self._phases.get(expected.id, []))
            clauses[expected.key, expected.clause, expected.provider].append(case)
            self.drivers[expected.provider].update(d for p in case.passes for d in p.drivers)
            self.dialects[expected.provider].update(d for p in case.phases for d in p.dialects)
            for phase in case.phases:
                self.working_lines[expected.provider].update(phase.working_lines)
            classes[expected.key].update(name for phase in case.passes for name in phase.classes)
        errors = [*plan.errors, *_passing_failures(clauses)]
        if len(self._plans) > 1:
            cause = "The xdist workers collected different tests."
            cure = "Make parameters and providers the same in every process, in a fixed order."
            errors.append(problem("unfinished", cause, cure))
        enrolments = [replace(e, implementations=sorted(classes[e.key])) for e in plan.enrolments]
        results = [result for at in sorted(clauses) for result in _results(clauses[at])]
        return replace(plan, enrolments=enrolments, errors=errors), results


def _results(clause: list[_Case]) -> Iterator[Result]:
    has_several_functions = len({case.expected.function for case in clause}) > 1
    for case in clause:
        expected, phases = case.expected, case.phases
        result = Result(
            *expected.key[:2],
            clause=expected.clause,
            provider=expected.provider,
            outcome=case.outcome,
            reason=case.reason,
            module=expected.key.module,
            cases=0 if expected.out_of_scope else 1,
            test=expected.test,
            function=expected.function,
            case=expected.case,
            is_collected=expected.is_collected,
            skip=case.skip,
            unobserved=expected.unobserved,
            in_scope=not expected.out_of_scope,
        )
        if phases:
            full_name = f"{expected.function} {expected.case}".strip()
            _add_observations(result, case, full_name if has_several_functions else expected.case)
        yield result


def _add_observations(result: Result, case: _Case, name: str) -> None:
    phases, bodies = case.phases, case.passes or case.phases
    result.seconds = round(sum(phase.seconds for phase in phases), 3)
    result.evidence = strongest(phase.evidence for phase in bodies)
    result.used_tables = all(phase.used_tables for phase in bodies)
    result.elsewhere = next((phase.elsewhere for phase in bodies if phase.elsewhere), "")
    result.rejections = tuple(dict.fromkeys(one for phase in phases for one in phase.rejections))
    if given := [phase.agreed for phase in case.passes if phase.agreed]:
        result.agreed = {name: given[-1]}
    result.timeline = next((phase.timeline for phase in phases if phase.timeline), None)
    if result.outcome == "failed":  # The first failure, as for the reason.
        result.failure = next(phase.failure for phase in phases if phase.outcome == "failed")
    if searches := [phase for phase in phases if phase.orders is not None]:
        result.orders = sum(phase.orders or 0 for phase in searches)
        result.exhaustive = all(phase.exhaustive for phase in searches)
        result.limits = tuple(dict.fromkeys(limit for phase in searches for limit in phase.limits))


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
