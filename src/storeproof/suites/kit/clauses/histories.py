"""Seeded random histories, for holding a store against a model."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

Step = TypeVar("Step")

SEED = 20_410_304

SEEDED = settings(
    database=None,
    deadline=None,
    # Shrinking would replay hundreds of histories on a real server.
    phases=[Phase.generate],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
    verbosity=Verbosity.quiet,
)


def play_histories(
    steps: st.SearchStrategy[Step],
    play: Callable[[Iterator[Step]], None],
    *,
    histories: int = 32,
    length: int = 32,
) -> None:
    """Calls `play` with each history. A failure lists the steps up to the one that failed."""
    __tracebackhide__ = True

    @seed(SEED)
    @settings(SEEDED, max_examples=histories)
    @given(st.lists(steps, min_size=length, max_size=length))
    def check(history: list[Step]) -> None:
        taken: list[Step] = []

        def noted() -> Iterator[Step]:
            for step in history:
                taken.append(step)
                yield step

        try:
            play(noted())
        except BaseException as error:
            error.add_note("\n  ".join([f"History, from seed {SEED}:", *map(repr, taken)]))
            raise

    check()


def outcome(call: Callable[[], Any], *errors: type[Exception]) -> Any:
    """The call's result, or which of these errors it raised, so that either can be compared."""
    try:
        return call()
    except errors as error:
        return next(kind for kind in errors if isinstance(error, kind))
