"""Tries the orders in which actors can take their steps."""

from collections.abc import Callable, Sequence
from typing import Any

from storeproof.hazards.actors import (
    NAMES,
    Actor,
    broken,
    check_actors,
    headline,
    is_accident,
    is_slip,
    raise_verdicts,
)
from storeproof.hazards.loops import finish
from storeproof.hazards.orders import Diverged, Orders
from storeproof.hazards.rounds import Round, bad_replay, no_steps, not_deterministic
from storeproof.hazards.scheduler import Interleaved, Scheduler
from storeproof.hazards.serial import Errors, check_serial
from storeproof.hazards.timeline import Scrub, render
from storeproof.hazards.troupe import DEADLINE
from storeproof.hazards.unseen import Checked
from storeproof.problems import StoreproofError

PREEMPTIONS = 2
LIMIT = 1000


class Interleave:
    def __init__(self, round: Round) -> None:
        self._round = round
        self._played: tuple[Sequence[Actor], list[Interleaved]] | None = None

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
        with self._round.keeping_errors():
            check_actors("interleave", actors, fewest=2)
            _check_bounds(len(actors), preemptions, limit)
            search = self._round.search(
                "interleave", lambda replay: OrderSearch(len(actors), preemptions, limit, replay)
            )
            handles = self._round.handles(len(actors))
            scheduler = Scheduler(len(actors), self._round.site, deadline, search.checked)
            attempts = search.play(scheduler, actors, handles)
        self._played = actors, attempts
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
        if self._played is None:
            cause = "assert_serial has no results to check."
            raise StoreproofError("bad-hazard", cause, "Call interleave(...) first.")
        final = finish(read(self._round.handles(1)[0]))
        check_serial(*self._played, final, reference, read, aborted, view)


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
        self._learnt = 0
        self._warm = False
        self._guessed = False
        self._idle = set(range(count))
        self._first: list[Interleaved] = []
        self._slipping = set(range(count))
        self._futile = True

    @property
    def more(self) -> bool:
        return not self._replay and self.tried < self._limit and self._orders.more

    @property
    def exhaustive(self) -> bool:
        whole = self._learnt == self.tried and not (self._replay or self._guessed)
        return whole and self._orders.exhaustive and not self.checked.is_blind

    @property
    def token(self) -> str | None:
        return "".join(NAMES[turn.chosen] for turn in self._latest.turns) if self._latest else None

    def play(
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
        raise_verdicts(attempts)
        if scheduler.unseen:
            scheduler.unseen.check(lambda player: f"Actor {NAMES[player.index]}")
        if self._replay and self._replay != self.token:
            raise bad_replay(f"the order that could be run was {self.token}")
        self._learn(scheduler, attempts)
        return attempts

    def _learn(self, scheduler: Scheduler, attempts: list[Interleaved]) -> None:
        __tracebackhide__ = True
        self._learnt += 1
        self._guessed |= scheduler.guessed
        self._idle -= {seat.index for seat in scheduler.seats if seat.steps}
        self._first = self._first or attempts
        self._slipping &= {index for index, one in enumerate(attempts) if is_slip(one.error)}
        self._futile &= all(is_accident(one.error) for one in attempts)
        try:
            self._orders.record(scheduler.turns)
        except Diverged as diverged:
            if self._warm:
                turn = diverged.position + 1
                raise not_deterministic(f"The same order led elsewhere at turn {turn}.") from None
            # A cache that the first run filled is no reason to give up.
            self._warm, self._orders = True, Orders(self._preemptions)
        hopeless = self._count in (len(self._idle), len(self._slipping))
        if hopeless or not (self.more or self._replay):
            self._judge()

    def _judge(self) -> None:
        """Refuses a search that could not have found anything."""
        __tracebackhide__ = True
        for index, one in enumerate(self._first):
            if one.error is not None and (self._futile or index in self._slipping):
                raise broken(f"Actor {NAMES[index]} failed in every order tried", one.error)
        if self._idle:
            index = min(self._idle)
            raise no_steps(f"Actor {NAMES[index]}") from self._first[index].error

    def explain(self, scrub: Scrub) -> str:
        if self._latest is None:
            return ""
        spent = sum(turn.costs[turn.chosen] for turn in self._latest.turns)
        which = "The replayed order" if self._replay else f"Order {self.tried} of the search"
        lines = [
            f"{which}, with {spent} preemption{'' if spent == 1 else 's'}:",
            "",
            render(self._latest.board.events, self._count, scrub),
        ]
        if refusal := self._latest.board.monitor.refusal:
            lines += ["", f"The server would not say who waits: {headline(refusal)}"]
        return "\n".join(lines)
