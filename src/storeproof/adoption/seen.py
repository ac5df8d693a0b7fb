"""What one run of the sample showed."""

from dataclasses import dataclass
from typing import Any, TypeVar

from storeproof.adoption.events import Collected, Tried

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
    def collection_errors(self) -> list[str]:
        return [error for one in self.all(Collected) for error in one.errors]

    @property
    def is_whole(self) -> bool:
        """Whether the sample was every test."""
        is_all = [one.tests for one in self.all(Collected)] == [len(self.tests)]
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
            # `redirect` can make these work.
            not self.reached and any(test.has_own_engine for test in self.tests),
        )
