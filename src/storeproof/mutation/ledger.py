"""Gathers the processes' events: says which reruns are due, and gives each mutant its status."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from storeproof.mutation import events
from storeproof.mutation.events import ONLY_THE_COUNT, Recorded, Sighting
from storeproof.mutation.ids import final_ids
from storeproof.mutation.model import Mutant, Mutants, Status
from storeproof.problems import count_of

_OTHER_ROWS = "Assert on the other rows."
_CURES = {
    # When a result differed, and when none ever did.
    "drop_condition": (_OTHER_ROWS, "Add a row that only this condition excludes."),
    "skip_write": (
        "Read the change back from the database.",
        "Add a test in which it finds a row.",
    ),
    "rollback": ("Read the change back on another connection.", ""),
    "drop_branch": (
        "Assert on the rows that it admits.",
        "Add a row that only this branch admits.",
    ),
    "drop_assignment": ("Read the column back from the database.", ""),
    "inner_join": ("Assert on the rows with no match.", "Add a row that has no match."),
    "reverse_order": ("Assert on the order.", "Add a second row, and assert on the order."),
    "boundary": ("Assert on the row at the boundary.", "Add a row exactly at the boundary."),
}
_ENDS_THE_SEARCH: tuple[Status, ...] = ("killed", "runaway", "invalid")
Test = tuple[str, str]
"""The provider of its process, which may be blank, and its node id."""


@dataclass
class Ledger:
    is_thorough: bool = False
    """Whether to rerun also the tests in which no result differed."""
    recorded: dict[Test, Recorded] = field(default_factory=dict)
    left_out: dict[Test, str] = field(default_factory=dict)
    skipped: int = 0
    doubted: set[Test] = field(default_factory=set)
    statements: dict[str, str] = field(default_factory=dict)
    lasting: dict[str, str] = field(default_factory=dict)
    partial: list[str] = field(default_factory=list)
    _seen: dict[str, dict[Test, Sighting]] = field(default_factory=lambda: defaultdict(dict))
    _tried: dict[str, dict[Test, Status]] = field(default_factory=lambda: defaultdict(dict))
    _stopped: dict[str, str] = field(default_factory=dict)

    def add(self, provider: str, event: events.AnyEvent) -> None:
        match event:
            case events.Collected():
                self.partial = list(dict.fromkeys([*self.partial, *event.partial]))
            case events.Recorded():
                self.recorded[provider, event.test] = event
                for sighting in event.sightings:
                    self._seen[sighting.mutant.id][provider, event.test] = sighting
            case events.Skipped():
                self.skipped += 1
            case events.Read():
                self.statements[event.statement] = event.unreadable
            case events.Lasting():
                self.lasting[event.location] = event.file
            case events.Tried() if event.status and (provider, event.test) not in self.left_out:
                self._tried[event.mutant][provider, event.test] = event.status
                if event.stopped:
                    self._stopped[event.mutant] = f", where it was stopped from {event.stopped}"
            case events.LeftOut() | events.Doubted():
                test = provider, event.test
                if isinstance(event, events.LeftOut):
                    self.left_out[test] = event.why
                self.doubted.add(test)
                for tried in self._tried.values():
                    if tried.get(test) == "killed" or test in self.left_out:
                        tried.pop(test, None)

    def due(self, provider: str) -> dict[str, list[Test]]:
        """By mutant, the tests that it has yet to meet on this provider."""
        found = {name: self._untried(name) for name in self._names()}
        found = {name: [t for t in tests if t[0] == provider] for name, tests in found.items()}
        return {name: tests for name, tests in found.items() if tests}

    def reruns(self, provider: str, names: set[str]) -> dict[str, list[str]]:
        by_test = defaultdict(list)
        for name, tests in self.due(provider).items():
            for test in tests if name in names else ():
                by_test[test].append(name)
        order = sorted(by_test, key=lambda test: self.recorded[test].seconds)
        return {test[1]: by_test[test] for test in order}

    def outcome(self) -> Mutants:
        judged = {name: self._judge(name) for name in self._names()}
        for name, id in final_ids(self._seen).items():
            if mutant := judged.get(name):
                mutant.id = id
        first = {name: next(iter(self._seen[name].values())).mutant for name in judged}
        return Mutants(
            mutants=sorted(filter(None, judged.values()), key=_rank),
            partial=self.partial,
            providers=sorted({name for one in self.recorded.values() for name in one.providers}),
            left_out={f"{t}{p and f' on {p}'}": why for (p, t), why in self.left_out.items()},
            untried=[
                f"{first[name].file}:{first[name].line} {first[name].change}"
                for name, mutant in judged.items()
                if mutant is None
            ],
            statements=len(self.statements),
            unreadable=sorted(filter(None, set(self.statements.values()))),
        )

    def _names(self) -> Iterator[str]:
        """Yields the mutants to report.

        It skips SQL that only fixtures reach, and assignments that change nothing.
        """
        for name, tests in self._seen.items():
            seen = list(tests.values())
            is_idle = not any(one.difference or one.is_invalid for one in seen)
            if any(one.in_body for one in seen):
                if not (is_idle and seen[0].mutant.operator == "drop_assignment"):
                    yield name

    def _untried(self, name: str) -> list[Test]:
        tried = self._tried[name]
        if "killed" in tried.values() or "runaway" in tried.values():
            return []
        return [
            test
            for test, seen in self._seen[name].items()
            if test not in tried and test not in self.left_out and not seen.is_invalid
            if seen.difference or seen.is_unsure or self.is_thorough
        ]

    def _judge(self, name: str) -> Mutant | None:
        """Gives the mutant with its status, or None while it has no verdict."""
        seen, tried = self._seen[name], self._tried[name]
        providers = sorted({one for test in seen for one in self.recorded[test].providers})
        mutant = replace(next(iter(seen.values())).mutant, providers=providers)
        is_invalid = any(one.is_invalid for one in seen.values())
        for status in _ENDS_THE_SEARCH:
            if status in tried.values() or (status == "invalid" and is_invalid):
                tests = [test for (_, test), one in tried.items() if one == status]
                detail = f"In {tests[0]}{self._stopped.get(name, '')}." if tests else ""
                return replace(mutant, status=status, detail=detail)
        mattered = [test for test, one in seen.items() if one.difference]
        ran = [test for test in mattered if tried.get(test) == "unnoticed"]
        usable = {test[1] for test in seen if test not in self.left_out}
        if self._untried(name) or not usable or (mattered and not ran):
            return None
        if not ran:
            count = count_of(len(usable), "test")
            detail, cure = f"Never mattered in {count}.", _CURES[mutant.operator][1]
            if all(seen[test].is_unsure for test in seen):
                detail = f"Survived {count}, whose results could not be compared."
                cure = cure if "assert" in cure else f"{cure} {_cure(mutant)}"
            return replace(mutant, detail=detail, cure=cure, test=min(usable))
        test = min(ran, key=lambda t: (seen[t].difference == ONLY_THE_COUNT, not seen[t].in_body))
        detail = f"Unnoticed: in {test[1].split('::', 1)[-1]} {seen[test].difference}."
        cure = _cure(mutant, seen[test].difference)
        return replace(mutant, status="unnoticed", detail=detail, cure=cure, test=test[1])


def _cure(mutant: Mutant, difference: str = "") -> str:
    """Gives the cure for a mutant whose result differed unnoticed."""
    if difference == ONLY_THE_COUNT:
        return "Assert on the count, if the caller needs it."
    if (cure := _CURES[mutant.operator][0]) == _OTHER_ROWS and mutant.change.startswith("SELECT"):
        return "Assert that the other rows stay out of the result."
    return cure


def _rank(mutant: Mutant) -> tuple[object, ...]:
    return not mutant.survived, mutant.as_finding().rank
