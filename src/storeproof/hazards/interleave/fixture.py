"""Tries the orders in which actors can take their steps."""

from collections.abc import Callable, Sequence
from typing import Any

from storeproof.concurrency.awaitables import run_if_awaitable
from storeproof.hazards.actor_threads import DEADLINE
from storeproof.hazards.actors import (
    NAMES,
    Actor,
    broken_actor,
    check_actors,
    is_programming_error,
    is_unexpected_error,
    reraise_test_failures,
)
from storeproof.hazards.interleave.orders import Diverged, Orders
from storeproof.hazards.interleave.scheduler import Interleaved, Scheduler
from storeproof.hazards.interleave.serial import Errors, check_serial
from storeproof.hazards.search import Iteration, bad_replay, no_steps, not_deterministic
from storeproof.hazards.timeline import Redact, render
from storeproof.hazards.unseen import Checked
from storeproof.problems import StoreproofError, summarize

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
    ) -> list[Interleaved]:
        """Runs the actors in one order. The test runs again for each of the others.

        An order switches away from an actor that could have gone on at most `preemptions` times
        (None for any number). At most `limit` orders are tried, each for `deadline` seconds.
        """
        __tracebackhide__ = True
        with self._iteration.keeping_errors():
            check_actors("interleave", actors, fewest=2)
            _check_bounds(len(actors), preemptions, limit)
            search = self._iteration.search(
                "interleave", lambda replay: OrderSearch(len(actors), preemptions, limit, replay)
            )
            handles = self._iteration.environment.handles(len(actors))
            scheduler = Scheduler(
                len(actors), self._iteration.environment, deadline, search.checked
            )
            attempts = search.run(scheduler, actors, handles)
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
        """The actors' results and a final `read` are those of some serial order.

        `reference` makes a new store in the state from which the actors began. An actor that
        raised one of `aborted` must have had no effect. Values are compared through `view`.
        """
        __tracebackhide__ = True
        if self._last_run is None:
            cause = "assert_serial has no results to check."
            raise StoreproofError("bad-hazard", cause, "Call interleave(...) first.")
        final = run_if_awaitable(read(self._iteration.environment.handles(1)[0]))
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


class OrderSearch:
    def __init__(self, count: int, preemptions: int | None, limit: int, replay: str | None) -> None:
        self.tried = 0
        self.checked = Checked()
        self._count = count
        self._preemptions = preemptions
        self._limit = limit
        self._replay = replay
        self._orders = Orders(preemptions)
        self._latest: Scheduler | None = None
        self._completed = 0
        self._has_restarted = False
        self._guessed = False
        self._without_steps = set(range(count))
        self._first: list[Interleaved] = []
        self._always_buggy = set(range(count))
        self._every_attempt_failed = True

    @property
    def more(self) -> bool:
        return not self._replay and self.tried < self._limit and self._orders.more

    @property
    def exhaustive(self) -> bool:
        whole = self._completed == self.tried and not (self._replay or self._guessed)
        return whole and self._orders.exhaustive and not self.checked.is_blind

    @property
    def token(self) -> str | None:
        return "".join(NAMES[turn.chosen] for turn in self._latest.turns) if self._latest else None

    def run(
        self, scheduler: Scheduler, actors: Sequence[Actor], handles: Sequence[object]
    ) -> list[Interleaved]:
        __tracebackhide__ = True
        if len(actors) != self._count:
            raise not_deterministic(f"It gave {self._count} actors, and then {len(actors)}.")
        self._latest = scheduler
        self.tried += 1
        order = list(map(NAMES.index, self._replay)) if self._replay else self._orders.next()
        attempts = scheduler.run(actors, handles, order)
        if scheduler.strayed:
            raise StoreproofError(
                "stray-step",
                "A thread that belongs to no actor used the database, in no order that we chose.",
                "Stop background work for this test. A worker that serves the actors must run "
                "each job in its caller's context, with contextvars.copy_context().run.",
            )
        reraise_test_failures(attempts)
        if scheduler.unseen:
            scheduler.unseen.check(lambda actor: f"Actor {NAMES[actor.index]}")
        if self._replay and self._replay != self.token:
            raise bad_replay(f"the order that could be run was {self.token}")
        self._record_order(scheduler, attempts)
        return attempts

    def _record_order(self, scheduler: Scheduler, attempts: list[Interleaved]) -> None:
        __tracebackhide__ = True
        self._completed += 1
        provider = scheduler.environment.provider
        self._guessed |= scheduler.guessed
        self._without_steps -= {actor.index for actor in scheduler.actors if actor.steps}
        self._first = self._first or attempts
        self._always_buggy &= {
            index for index, one in enumerate(attempts) if is_programming_error(one.error, provider)
        }
        self._every_attempt_failed &= all(
            is_unexpected_error(one.error, provider) for one in attempts
        )
        try:
            self._orders.record(scheduler.turns)
        except Diverged as diverged:
            if self._has_restarted:
                turn = diverged.position + 1
                raise not_deterministic(f"The same order led elsewhere at turn {turn}.") from None
            # A cache that the first run filled is no reason to give up.
            self._has_restarted, self._orders = True, Orders(self._preemptions)
        no_actor_stepped = len(self._without_steps) == self._count
        every_actor_has_a_bug = len(self._always_buggy) == self._count
        if no_actor_stepped or every_actor_has_a_bug or not (self.more or self._replay):
            self._refuse_if_untested()

    def _refuse_if_untested(self) -> None:
        """Refuses a search that could not have found anything."""
        __tracebackhide__ = True
        for index, one in enumerate(self._first):
            if one.error is not None and (
                self._every_attempt_failed or index in self._always_buggy
            ):
                raise broken_actor(f"Actor {NAMES[index]} failed in every order tried", one.error)
        if self._without_steps:
            index = min(self._without_steps)
            raise no_steps(f"Actor {NAMES[index]}") from self._first[index].error

    def explain(self, redact: Redact) -> str:
        if self._latest is None:
            return ""
        spent = sum(turn.costs[turn.chosen] for turn in self._latest.turns)
        which = "The replayed order" if self._replay else f"Order {self.tried} of the search"
        lines = [
            f"{which}, with {spent} preemption{'' if spent == 1 else 's'}:",
            "",
            render(self._latest.shared.events, self._count, redact),
        ]
        if refusal := self._latest.shared.monitor.refusal:
            lines += ["", f"The server would not say who waits: {summarize(refusal)}"]
        return "\n".join(lines)
