"""One test on one provider: the parameter that pytest carries from collection to the fixture."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import pytest

from storeproof.coverage_gate.tally import Expected, Gap
from storeproof.declarations.enrolment import ClauseSpec, EnrolmentSpec
from storeproof.declarations.suite import KnownFailure, names
from storeproof.providers.registry import ConfiguredProvider

EXPECTED: pytest.StashKey[Expected] = pytest.StashKey()
TARGET: "pytest.StashKey[Target]" = pytest.StashKey()
"""For a test that has no parameter to carry it, since its whole process is on one provider."""


@dataclass(frozen=True, eq=False, repr=False)
class Target:
    spec: EnrolmentSpec
    name: str
    entry: ConfiguredProvider
    no_variant: str = ""
    """The capabilities, one of which would give the test a variant to run."""

    @property
    def test(self) -> ClauseSpec:
        return self.spec.tests[self.name]

    @property
    def gap(self) -> Gap | None:
        if self.entry.status in ("unset", "blocked"):
            return "unavailable", self.entry.reason
        claimed = self.spec.supports.get(self.entry.name, ())
        if lacking := [need for need in self.test.needs if need not in claimed]:
            return "unsupported", f"needs {' and '.join(lacking)}"
        return ("unsupported", f"needs {self.no_variant}") if self.no_variant else None

    def known_failures(self, case: str) -> list[KnownFailure]:
        return [
            failure
            for failure, providers in self.spec.known_failures
            if failure.clause == self.test.clause
            and self.entry.name in providers
            and failure.case in (None, case)
        ]

    def expected(self, node_id: str, case: str = "") -> Expected:
        at = self.spec.key, self.test.clause, self.entry.name, self.name
        return Expected(*at, case, self.gap, test=node_id)

    def __repr__(self) -> str:
        return self.entry.name


def target_of(item: object) -> Target | None:
    target = item.callspec.params.get("_storeproof") if hasattr(item, "callspec") else None
    if target is None and isinstance(item, pytest.Function):
        return item.stash.get(TARGET, None)
    return target if isinstance(target, Target) else None


def parameters(target: Target, axes: Sequence[Mapping[str, str | Collection[str]]]) -> list[Any]:
    """The target, with each combination of variants that its cell can take."""
    claimed = target.spec.supports.get(target.entry.name, frozenset())
    choices = [[value for value in axis if claimed >= set(names(axis[value]))] for axis in axes]
    if not all(choices):
        wanted = (" and ".join(names(needs)) for needs in axes[choices.index([])].values())
        target, choices = replace(target, no_variant=" or ".join(wanted)), [[""] for _ in axes]
    name, gap = target.entry.name, target.gap
    marks = [pytest.mark.skip(reason=f"{name}: {gap[1]}")] if gap else []
    return [
        pytest.param(target, *values, id="-".join(filter(None, [name, *values])), marks=marks)
        for values in product(*choices)
    ]
