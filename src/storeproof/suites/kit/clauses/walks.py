"""Random steps for histories of records that have a deadline."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random
from typing import Generic, TypeVar

from hypothesis import strategies as st

from storeproof.suites.kit.clauses.histories import play_histories
from storeproof.suites.kit.clock import SECOND, TICK

Step = TypeVar("Step")

LENGTH = 32
DRIFTS = [*[None] * 14, -TICK, timedelta(0), timedelta(0), TICK]
"""Mostly time just passes, and sometimes it jumps to this far from a deadline."""


@dataclass(frozen=True)
class Walks(Generic[Step]):
    """Steps with each field picked evenly from its list.

    Hypothesis gives only each history's seed. Left to pick the steps, it repeats them and favours
    first items, and few of its histories get as far as a record's last state.
    """

    step: Callable[..., Step]
    choices: Mapping[str, Sequence[object]]
    histories: int

    def play(self, player: Callable[[Iterator[Step]], None]) -> None:
        """Calls `player` with each history. A failure lists the seed and the steps taken."""
        __tracebackhide__ = True

        def walk(seed: Iterator[int]) -> None:
            taken: list[Step] = []
            try:
                player(self._steps(Random(next(seed)), taken))
            except BaseException as error:
                error.add_note("\n  ".join(["Steps taken:", *map(repr, taken)]))
                raise

        # As many seeds as histories, so that each version of Hypothesis plays the same ones.
        seeds = st.integers(0, self.histories - 1)
        play_histories(seeds, walk, histories=self.histories, length=1)

    def _steps(self, random: Random, taken: list[Step]) -> Iterator[Step]:
        for _ in range(LENGTH):
            picks = {name: random.choice(values) for name, values in self.choices.items()}
            taken.append(self.step(**picks))
            yield taken[-1]


def moved(now: datetime, deadline: datetime, drift: timedelta | None) -> datetime:
    """Never backwards. Near the deadline the clock stands, so that several calls probe it."""
    if drift is not None:
        return max(now, deadline + drift)
    return now if abs(deadline - now) <= SECOND else now + SECOND
