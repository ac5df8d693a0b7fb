"""One test body, for a crowd on real threads and for a pair in every order of their steps."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import pytest

from storeproof import Database
from storeproof.hazards import Actor, Attempt, Interleave, Race
from storeproof.suites.kit.clauses.base import ROUNDS, THREADS

ROUNDS_IN_MEMORY = 20


@dataclass(frozen=True)
class Contest:
    """Call it once for each of `ids`, with an actor for each of the names in `actors`."""

    run: Callable[..., Sequence[Attempt]]
    ids: list[str]
    actors: list[str]

    def __call__(self, *actors: Actor) -> list[Attempt]:
        __tracebackhide__ = True
        return list(self.run(*actors))


class Contests:
    capabilities: ClassVar[Mapping[str, str]] = {
        "interleave": "has steps within a call, where rivals can take turns",
        "crash": "has steps within a call, where a crash can strike",
    }
    sql_capabilities: ClassVar[Collection[str]] = ("interleave", "crash")

    @pytest.fixture
    def crowd(self, race: Race, db: Database) -> Contest:
        rounds = ROUNDS_IN_MEMORY if db.provider == "memory" else ROUNDS
        return Contest(race, _numbered("id", rounds), _numbered("actor", THREADS))

    @pytest.fixture
    def pair(self, interleave: Interleave) -> Contest:
        # One preemption puts the whole of a rival's call between any two steps.
        return Contest(partial(interleave, preemptions=1), ["id"], _numbered("actor", 2))


def _numbered(what: str, count: int) -> list[str]:
    return [f"{what} {number}" for number in range(count)]
