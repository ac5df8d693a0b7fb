"""What one run of the sample showed."""

from dataclasses import dataclass
from typing import Any, TypeVar

from storeproof.adoption.events import Collected, LedAstray, Read, Tried
from storeproof.adoption.variables import is_address

T = TypeVar("T")


@dataclass
class Seen:
    provider: str
    events: list[Any]
    error: str = ""
    """Why pytest ended before its first test."""
    is_cut_short: bool = False

    def all(self, kind: type[T]) -> list[T]:
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def tests(self) -> list[Tried]:
        return self.all(Tried)

    @property
    def reached(self) -> list[Tried]:
        """The tests that ran on the provider, whether they passed or not."""
        return [
            test
            for test in self.tests
            if test.has_evidence or (test.outcome == "failed" and test.has_connected)
        ]

    @property
    def worked(self) -> list[Tried]:
        return [test for test in self.reached if test.outcome == "passed"]

    @property
    def failed(self) -> list[Tried]:
        return [test for test in self.tests if test.outcome == "failed"]

    @property
    def collected(self) -> Collected | None:
        return next(iter(self.all(Collected)), None)

    @property
    def collection_errors(self) -> list[str]:
        return self.collected.errors if self.collected else []

    @property
    def unused_variables(self) -> list[str]:
        """Those that could lead the tests to the lent database, where some went elsewhere."""
        names = [one.name for one in self.all(LedAstray)]
        if self.is_astray or any(test.elsewhere or test.refusal for test in self.tests):
            names += [one.name for one in self.all(Read) if not one.is_set and is_address(one.name)]
        return names

    @property
    def has_only_own_engines(self) -> bool:
        """Whether no test reached the provider, and `redirect` would take some there."""
        return not self.reached and any(test.has_own_engine for test in self.tests)

    @property
    def is_astray(self) -> bool:
        """Whether no test reached the provider, or many failed before they could."""
        unconnected = [test for test in self.failed if not test.has_connected]
        is_broken = bool(self.collection_errors) and not self.worked
        return not self.reached or is_broken or 4 * len(unconnected) > len(self.tests)

    @property
    def shows_a_fault(self) -> bool:
        """Whether the configuration is wrong, as against a test, or the time too short to tell."""
        is_unsure = self.is_cut_short and not any(test.shows_something for test in self.tests)
        return any(test.refusal for test in self.tests) or not (self.reached or is_unsure)

    @property
    def is_whole(self) -> bool:
        """Whether the sample was every test."""
        is_all = self.collected is not None and self.collected.tests == len(self.tests)
        return is_all and not self.collection_errors

    def is_better_than(self, other: "Seen") -> bool:
        """Compares the two by the tests that both had the time for."""
        if self.is_cut_short and not self.tests:
            return False
        passed = {test.test for test in other.tests if test.outcome == "passed"}
        broken = sum(test.test in passed for test in self.failed)
        if other.worked and broken and broken >= len(self.worked) - len(other.worked):
            return False  # Such tests are likely meant for SQLite.
        unfair: set[str] = set()
        for one, longer in (self, other), (other, self):
            if one.is_cut_short:
                unfair |= {test.test for test in longer.tests} - {test.test for test in one.tests}
        return self._score(unfair) > other._score(unfair)

    def _score(self, left_out: set[str]) -> tuple[int, ...]:
        def count(tests: list[Tried]) -> int:
            return sum(test.test not in left_out for test in tests)

        refused = [test for test in self.tests if test.refusal]
        return (
            count(self.worked),
            bool(self.reached),
            not self.error,
            -len(self.collection_errors),
            -count(refused),
            self.has_only_own_engines,
        )
