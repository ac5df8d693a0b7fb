"""What clauses are written with."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import pytest

from storeproof import Suite
from storeproof.hazards import Attempt
from storeproof.suites.kit.clock import Clock
from storeproof.suites.kit.errors import Refusal

Store = TypeVar("Store")

THREADS = 8
ROUNDS = 8


class ClockedSuite(Suite[Store]):
    """A suite whose `create(db, clock)` is given the clock that the store must read."""

    @pytest.fixture
    def clock(self) -> Clock:
        return Clock()

    @pytest.fixture
    def store_options(self, clock: Clock) -> dict[str, Any]:
        return {"clock": clock}


@contextmanager
def refused(error: type[Exception], unchanged: Callable[[], object]) -> Iterator[None]:
    """The block raises `error`, with no driver's error behind it, and `unchanged()` stays so."""
    __tracebackhide__ = True
    before = unchanged()
    with pytest.raises(error) as caught:
        yield
    raised = caught.value
    behind = raised.__cause__ or (None if raised.__suppress_context__ else raised.__context__)
    if (
        behind is not None
        and type(behind).__module__ != "builtins"
        and not isinstance(behind, Refusal)
    ):
        pytest.fail(f"{error.__name__} was raised with {type(behind).__name__} chained to it")
    if (after := unchanged()) != before:
        pytest.fail(f"A refused call changed the store:\nbefore: {before!r}\n after: {after!r}")


def sole_winner(attempts: Sequence[Attempt], *losers_get: type[Exception]) -> Attempt:
    """Exactly one attempt succeeded, and each of the others got one of these errors."""
    __tracebackhide__ = True
    winners = [attempt for attempt in allowing(attempts, *losers_get) if attempt.ok]
    if len(winners) != 1:
        pytest.fail(f"Exactly one call must win, and {len(winners)} did: {list(attempts)}")
    return winners[0]


def all_succeed(attempts: Sequence[Attempt]) -> list[Any]:
    """The attempts' values."""
    __tracebackhide__ = True
    return [attempt.value for attempt in allowing(attempts)]


def allowing(attempts: Sequence[Attempt], *errors: type[Exception]) -> Sequence[Attempt]:
    """Raises the first error that is not one of these."""
    __tracebackhide__ = True
    for attempt in attempts:
        if attempt.error is not None and not isinstance(attempt.error, errors):
            raise attempt.error
    return attempts
