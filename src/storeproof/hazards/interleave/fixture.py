"""Tries the orders in which actors can take their steps."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from storeproof.concurrency.awaitables import run_if_awaitable
from storeproof.concurrency.borrowed_loop import borrowing_loop
from storeproof.hazards.actor.attempt import NAMES, Actor, check_actors
from storeproof.hazards.actor.threads import DEADLINE
from storeproof.hazards.interleave.order_search import OrderSearch
from storeproof.hazards.interleave.scheduler import Interleaved
from storeproof.hazards.interleave.serial import Errors, check_serial
from storeproof.hazards.search import Iteration
from storeproof.problems import StoreproofError

PREEMPTIONS = 2
LIMIT = 1000


class Interleave:
    def __init__(self, iteration: Iteration) -> None:
        self._iteration = iteration
        self._last_run: tuple[Sequence[Actor], list[Interleaved]] | None = None

    def __call__(
        self,
        *actors: Actor,
        preemptions: int | None = PREEMPTIONS,
        limit: int = LIMIT,
        deadline: float = DEADLINE,
        reduce: bool = True,
        processes: bool = False,
    ) -> list[Interleaved]:
        """Runs the actors in one order. The test runs again for each of the others.

        An order switches away from an actor that could have gone on at most `preemptions` times
        (None for any number). At most `limit` orders are tried, each for `deadline` seconds.
        With `reduce`, orders that differ only in steps that commute are skipped. With `processes`,
        each actor runs in a forked process, and so shares no Python lock with another.
        """
        __tracebackhide__ = True
        with self._iteration.keeping_errors():
            check_actors("interleave", actors, fewest=2)
            _check_bounds(len(actors), preemptions, limit)
            search = self._iteration.search(
                "interleave",
                lambda replay: OrderSearch(len(actors), preemptions, limit, reduce, replay),
            )
            attempts = search.run(self._iteration.environment, actors, deadline, processes)
        if attempts is None:
            self._iteration.is_discovery_run = True
            self._iteration.end_early()
        self._last_run = actors, attempts
        return list(attempts)

    def assert_serial(
        self,
        reference: Callable[[], Any],
        read: Actor,
        *,
        aborted: Errors = (),
        view: Callable[[Any], object] = lambda value: value,
    ) -> None:
        """Asserts that the actors' results, and a final `read`, are those of some serial order.

        `reference` makes a new store in the state from which the actors began. An actor that
        raised one of `aborted` must have had no effect. Values are compared through `view`.
        """
        __tracebackhide__ = True
        if self._last_run is None:
            cause = "assert_serial has no results to check."
            raise StoreproofError("bad-hazard", cause, "Call interleave(...) first.")
        [handle] = self._iteration.environment.handles(1)
        worker = self._iteration.environment.worker_of(handle)
        final = worker.submit(lambda: read(handle)).result() if worker else read(handle)
        if inspect.isawaitable(final):
            with borrowing_loop() as run:
                final = (run or run_if_awaitable)(final)
        check_serial(
            *self._last_run,
            final,
            reference,
            read,
            aborted,
            view,
            self._iteration.environment.provider,
        )


def _check_bounds(actors: int, preemptions: object, limit: object) -> None:
    __tracebackhide__ = True
    if actors > len(NAMES):
        cause = f"interleave takes at most {len(NAMES)} actors."
        raise StoreproofError("bad-hazard", cause, "Use `race` for a crowd.")
    if preemptions is not None and (not isinstance(preemptions, int) or preemptions < 0):
        cause = f"preemptions is {preemptions!r}."
        raise StoreproofError("bad-hazard", cause, "Give a whole number, or None for no bound.")
    if not isinstance(limit, int) or limit < 2:
        cause = f"limit is {limit!r}, and one order shows nothing about the others."
        raise StoreproofError("one-order", cause, "Give a whole number of at least 2.")
