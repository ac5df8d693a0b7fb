"""What lasts from one run of a test's body to the next."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn, Protocol, TypeVar

from storeproof.hazards.actor.environment import Environment
from storeproof.hazards.timeline import Event
from storeproof.problems import StoreproofError

REPLAY = re.compile(r"(?P<interleave>[A-Z]+)|crash-(?P<crash>[1-9]\d*)|fault-(?P<sweep>[1-9]\d*)")
BLIND = "the database could not be read to check for writes that were no step"


class Account(NamedTuple):
    """What happened in one iteration."""

    title: str
    actors: int
    events: Sequence[Event]
    remark: str = ""


class Search(Protocol):
    tried: int

    @property
    def more(self) -> bool: ...

    @property
    def exhaustive(self) -> bool: ...

    @property
    def token(self) -> str | None:
        """Replays the latest iteration."""

    @property
    def limits(self) -> list[str]:
        """What it left out, and what went wrong in orders that passed."""

    def account(self) -> Account:
        """Describes the latest iteration."""


S = TypeVar("S", bound=Search)


@dataclass
class SearchState:
    replay: str | None = None
    kind: str | None = None
    search: Search | None = None
    is_replay: bool = False


@dataclass
class Iteration:
    """One run of the body."""

    state: SearchState
    environment: Environment
    end_early: Callable[[], NoReturn]
    """Leaves the body, after a run that served only to find the points."""
    called: str | None = None
    is_discovery_run: bool = False
    error: StoreproofError | None = None
    """Kept, because the test may catch it."""
    checks: list[Callable[[], None]] = field(default_factory=list)
    """For when the body has passed."""

    def search(self, kind: str, start: Callable[[str | None], S]) -> S:
        """The test's one search. `start` makes it, given what to replay."""
        __tracebackhide__ = True
        state = self.state
        if self.called:
            raise StoreproofError(
                "hazard-called-twice",
                f"The test called {kind} after {self.called}, and can run again for only one.",
                "Split the test in two, or parametrize it.",
            )
        self.called = kind
        if state.search is None:
            asked = REPLAY.fullmatch(state.replay or "")
            if state.replay is not None and not asked:
                raise StoreproofError(
                    "bad-replay",
                    f"--storeproof-replay={state.replay} is no order or point.",
                    "Copy it from a failure. It looks like AABBA, crash-2 or fault-3.",
                )
            replay = asked[kind] if asked else None
            state.kind, state.search, state.is_replay = kind, start(replay), bool(replay)
        elif state.kind != kind:
            raise not_deterministic(f"It called {state.kind} in one run and {kind} in another.")
        search: S = state.search  # type: ignore[assignment]
        return search

    @contextmanager
    def keeping_errors(self) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            yield
        except StoreproofError as error:
            self.error = self.error or error
            raise


def not_deterministic(how: str) -> StoreproofError:
    return StoreproofError(
        "not-deterministic",
        f"The test does not do the same each time it runs. {how}",
        "Look for random choices, real time, actors that work on several threads at once, and "
        "state that outlives the test, such as a cache in a module or a wider fixture.",
    )


def no_steps(who: str) -> StoreproofError:
    return StoreproofError(
        "no-steps",
        f"{who} took no step, so nothing was put to the test.",
        "Steps are statements and commits on a driver that Storeproof sees, and calls through "
        "`faulty`. In any other store, call `db.step(label)` between its reads and writes.",
    )


def bad_replay(why: str) -> StoreproofError:
    return StoreproofError(
        "bad-replay",
        f"--storeproof-replay does not fit this test: {why}.",
        "Select only the test and provider that failed. If the code has changed, drop the option.",
    )
