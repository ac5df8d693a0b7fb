"""Reconciles what was expected of a run with what its tests reported."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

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
    classes: list[str] = []
    agreed: Agreed | None = None
    known_failures: list[str] = []
    """The known failures that apply to this case, and that must not all pass."""
    orders: int | None = None
    exhaustive: bool | None = None
    provider_error: tuple[str, Problem] | None = None
    """A provider that is unusable, and why."""


@dataclass
class _Case:
    expected: Expected
    phases: list[PhaseResult]
    outcome: Outcome = field(init=False)
    reason: str = field(init=False)

    def __post_init__(self) -> None:
        told: list[Gap] = [(phase.outcome, phase.reason) for phase in self.phases if phase.outcome]
        if not self.phases:
            told = [("not_run", self.expected.absence)]
        elif not any(phase.ended for phase in self.phases):
            told.append(("not_run", "the run ended during the test"))
        elif not told:
            told = [("not_run", "only its set-up ran")]
        self.outcome, self.reason = self.expected.gap or max(
            told, key=lambda gap: BEST_FIRST.index(gap[0])
        )
        if self.outcome == "not_run" and self.expected.out_of_scope:
            self.outcome, self.reason = "out_of_scope", self.expected.out_of_scope

    @property
    def ran(self) -> list[PhaseResult]:
        return [phase for phase in self.phases if phase.outcome == "passed"]

    @property
    def silent(self) -> bool:
        return strongest(phase.evidence for phase in self.ran) == "none"


class Tally:
    def __init__(self) -> None:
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
            classes[expected.key].update(name for phase in case.ran for name in phase.classes)
        errors = [*plan.errors, *_passing_failures(clauses)]
        if len(self._plans) > 1:
            cause = "The xdist workers collected different tests."
            cure = "Make parameters and providers the same in every process, in a fixed order."
            errors.append(problem("unfinished", cause, cure))
        enrolments = [replace(e, implementations=sorted(classes[e.key])) for e in plan.enrolments]
        results = [_result(clauses[at]) for at in sorted(clauses)]
        return replace(plan, enrolments=enrolments, errors=errors), results


def _result(cases: list[_Case]) -> Result:
    in_scope = sum(not case.expected.out_of_scope for case in cases)
    several = len({case.expected.test for case in cases}) > 1
    # Cases that were left out on purpose must not hide what became of the others.
    cases = [case for case in cases if case.outcome != "out_of_scope"] or cases
    first = cases[0].expected
    worse = max(cases, key=lambda case: BEST_FIRST.index(case.outcome))
    passes = [phase for case in cases for phase in case.ran]
    bodies = passes or [phase for case in cases for phase in case.phases]
    searches = [phase for case in cases for phase in case.phases if phase.orders is not None]
    waiting = [case.expected for case in cases if case.outcome == "not_run" and not case.phases]
    heard = [case.outcome for case in cases if case.phases]
    return Result(
        suite=first.key.suite,
        enrolment=first.key.enrolment,
        module=first.key.module,
        clause=first.clause,
        provider=first.provider,
        outcome=worse.outcome,
        reason=worse.reason,
        cases=in_scope,
        in_scope=in_scope > 0,
        waiting=[f"{one.test} {one.case}" for one in waiting] if waiting and heard else None,
        so_far=worst(heard) if waiting and heard else None,
        evidence=strongest(phase.evidence for phase in bodies),
        silent=tuple(_name(c, several) for c in cases if c.silent) if len(cases) > 1 else (),
        elsewhere=next((phase.elsewhere for phase in bodies if phase.elsewhere), ""),
        agreed={_name(c, several): f.agreed for c in cases for f in c.ran if f.agreed} or None,
        orders=sum(phase.orders or 0 for phase in searches) if searches else None,
        exhaustive=all(phase.exhaustive for phase in searches) if searches else None,
    )


def _name(case: _Case, several: bool) -> str:
    return f"{case.expected.test} {case.expected.case}".strip() if several else case.expected.case


def _passing_failures(clauses: dict[tuple[Key, str, str], list[_Case]]) -> Iterator[Problem]:
    stale: dict[tuple[Key, str], list[str]] = defaultdict(list)
    for (key, clause, provider), cases in clauses.items():
        for declared in {
            d for case in cases for phase in case.phases for d in phase.known_failures
        }:
            # A case that did not run may be the one that fails.
            if all(
                case.outcome == "passed"
                for case in cases
                if any(declared in phase.known_failures for phase in case.phases)
                or (not case.phases and declared in ("", case.expected.case))
            ):
                stale[key, f"{clause} [{declared}]" if declared else clause].append(provider)
    for (key, clause), providers in stale.items():
        cause = (
            f"{key.enrolment} {clause} is declared to fail, but passed on {abbreviate(providers)}."
        )
        cure = "Remove the KnownFailure or xfail mark, or narrow it to where it still fails."
        yield problem("known-failure-passed", cause, cure)
