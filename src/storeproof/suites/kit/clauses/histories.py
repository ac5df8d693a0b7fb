"""Seeded random histories, for holding a store against a model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random
from typing import Any, Generic, TypeVar

from storeproof.suites.kit.clock import SECOND, TICK

Step = TypeVar("Step")

LENGTH = 32
DRIFTS = [*[None] * 14, -TICK, timedelta(0), timedelta(0), TICK]
"""Mostly time just passes, and sometimes it jumps to this far from a deadline."""


def play_histories(seeds: Iterable[int], play: Callable[[Random, list[Any]], None]) -> None:
    """`play` appends each step that it takes to its list, which a failure then shows."""
    __tracebackhide__ = True
    for seed in seeds:
        taken: list[object] = []
        try:
            play(Random(seed), taken)
        except BaseException as error:
            error.add_note("\n  ".join([f"Steps taken, from seed {seed}:", *map(str, taken)]))
            raise


@dataclass(frozen=True)
class Walks(Generic[Step]):
    """Histories of steps whose fields are each picked evenly from a list."""

    step: Callable[..., Step]
    choices: Mapping[str, Sequence[object]]
    histories: int

    def play(self, player: Callable[[Iterator[Step]], None]) -> None:
        __tracebackhide__ = True
        play_histories(range(self.histories), lambda *given: player(self._steps(*given)))

    def _steps(self, random: Random, taken: list[Step]) -> Iterator[Step]:
        for _ in range(LENGTH):
            picks = {name: random.choice(values) for name, values in self.choices.items()}
            taken.append(self.step(**picks))
            yield taken[-1]


def outcome(call: Callable[[], Any], *errors: type[Exception]) -> Any:
    """The call's result, or which of these errors it raised, so that either can be compared."""
    try:
        return call()
    except errors as error:
        return next(kind for kind in errors if isinstance(error, kind))


def moved(now: datetime, deadline: datetime, drift: timedelta | None) -> datetime:
    """Never backwards. Near the deadline the clock stands, so that several calls probe it."""
    if drift is not None:
        return max(now, deadline + drift)
    return now if abs(deadline - now) <= SECOND else now + SECOND
