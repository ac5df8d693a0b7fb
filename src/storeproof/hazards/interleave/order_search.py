"""The search of `interleave`: runs one order in each iteration, and says what it left out."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from storeproof.hazards.actor.attempt import (
    NAMES,
    Actor,
    broken_actor,
    is_programming_error,
    is_unexpected_error,
    is_wrong_loop,
    reraise_test_failures,
)
from storeproof.hazards.actor.environment import Environment
from storeproof.hazards.interleave.footprints import Footprints
from storeproof.hazards.interleave.orders import Diverged, Orders
from storeproof.hazards.interleave.scheduler import Interleaved, Scheduler
from storeproof.hazards.processes.inside import Work
from storeproof.hazards.processes.outside import forked, require_fork
from storeproof.hazards.search import BLIND, Account, bad_replay, no_steps, not_deterministic
from storeproof.hazards.stepping.unseen import Checked
from storeproof.observe.dispatch import own_work
from storeproof.problems import StoreproofError, count_of, summarize
from storeproof.providers.locks import Catalog


class OrderSearch:
    def __init__(
        self, count: int, preemptions: int | None, limit: int, reduce: bool, replay: str | None
    ) -> None:
        self.tried = 0
        self.checked = Checked()
        self._count = count
        self._preemptions = preemptions
        self._limit = limit
        self._replay = replay
        self._orders = Orders(preemptions, reduce)
        self._catalog: Catalog | None = None
        self._polls: dict[int, set[str]] = {index: set() for index in range(count)}
        self._on_tests_loop = False
        self._left_out: dict[str, None] = {}
        self._occurred: dict[str, None] = {}
        self._has_overlap = False
        self._latest: Scheduler | None = None
        self._completed = 0
        self._has_restarted = False
        self._guess = ""
        self._without_steps = set(range(count))
        self._first: list[Interleaved] = []
        self._always_buggy = set(range(count))
        self._every_attempt_failed = True

    @property
    def more(self) -> bool:
        is_wanted = not self._replay or not self.tried
        return is_wanted and self.tried < self._limit and self._orders.more

    @property
    def exhaustive(self) -> bool:
        whole = self._completed == self.tried and not (self._replay or self._left_out)
        return whole and self._orders.exhaustive and not self.checked.is_blind

    @property
    def limits(self) -> list[str]:
        orders = self._orders
        stopped = self.tried >= self._limit and orders.more
        limits = {
            f"orders beyond preemptions={self._preemptions} were not tried": orders.is_bounded,
            f"it stopped at limit={self._limit} orders": stopped,
            "the server settled the same waits in different ways": orders.has_diverged,
            BLIND: self.checked.is_blind,
        }
        return [*filter(limits.get, limits), *self._left_out, *self._occurred]

    @property
    def token(self) -> str | None:
        return "".join(NAMES[turn.chosen] for turn in self._latest.turns) if self._latest else None

    def run(
        self, environment: Environment, actors: Sequence[Actor], deadline: float, processes: bool
    ) -> list[Interleaved] | None:
        """Runs the next order.

        It gives None if that only showed that the search must begin again, in another way.
        """
        __tracebackhide__ = True
        if len(actors) != self._count:
            raise not_deterministic(f"It gave {self._count} actors, and then {len(actors)}.")
        handles = environment.handles(self._count)
        if self._catalog is None and self._orders.reduce:
            self._catalog = Catalog()
            with own_work(), suppress(Exception):  # Without it, nothing is known to commute.
                self._catalog = environment.namespace.locks.catalog()
        known_polls = sum(map(len, self._polls.values()))
        scheduler = Scheduler(self._count, environment, deadline, self.checked, polls=self._polls)
        self._latest = scheduler
        self.tried += 1
        order = list(map(NAMES.index, self._replay)) if self._replay else self._orders.next()
        if processes:
            with forked(environment, _work_for(environment, actors, handles)) as standing_in:
                attempts = scheduler.run(standing_in, handles, order)
        else:
            attempts = scheduler.run(actors, handles, order, self._on_tests_loop)
        if not (self._on_tests_loop or processes) and any(
            is_wrong_loop(one.error) for one in attempts
        ):
            # A pool that opens at its first use has been bound to one actor's loop.
            self._on_tests_loop, self.tried, self._completed = True, 0, 0
            self._restart()
            return None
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
        self._record_limits(scheduler, attempts)
        self._record_order(scheduler, attempts, sum(map(len, self._polls.values())) > known_polls)
        return attempts

    def _restart(self) -> None:
        self._orders = Orders(self._preemptions, self._orders.reduce)

    def _record_limits(self, scheduler: Scheduler, attempts: list[Interleaved]) -> None:
        self._guess = self._guess or scheduler.guess
        self._has_overlap |= scheduler.shared.has_overlap
        self._left_out |= scheduler.shared.limits
        for event in scheduler.shared.events:
            if event.step and event.step.failed and "deadlock" in event.step.result.lower():
                self._occurred["a deadlock occurred in some order"] = None
        for name, one in zip(NAMES, attempts, strict=False):
            if one.error:
                self._occurred[f"actor {name} raised {type(one.error).__name__} in some order"] = (
                    None
                )

    def _record_order(
        self, scheduler: Scheduler, attempts: list[Interleaved], found_poll: bool
    ) -> None:
        __tracebackhide__ = True
        self._completed += 1
        provider = scheduler.environment.provider
        self._without_steps -= {actor.index for actor in scheduler.actors if actor.steps}
        self._first = self._first or attempts
        self._always_buggy &= {
            index for index, one in enumerate(attempts) if is_programming_error(one.error, provider)
        }
        self._every_attempt_failed &= all(
            is_unexpected_error(one.error, provider) for one in attempts
        )
        footprints = Footprints(self._catalog or Catalog())
        turns = scheduler.turns_with(footprints)
        unexplained = scheduler.guess or scheduler.has_python_wait or scheduler.has_retried
        if unexplained or not footprints.is_reliable:
            self._orders.reduce = False
        try:
            if found_poll:
                self._restart()  # The turn now passes on sooner, so earlier orders differ.
            else:
                self._orders.record(turns)
        except Diverged as diverged:
            if self._has_restarted:
                turn = diverged.position + 1
                raise not_deterministic(f"The same order led elsewhere at turn {turn}.") from None
            # A cache that the first run filled is no reason to give up.
            self._has_restarted = True
            self._restart()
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
        if not self._has_overlap and (self._guess or self._orders.more):
            why = self._guess or f"it stopped at limit={self._limit} orders"
            raise StoreproofError(
                "no-overlap",
                f"No actor took a step while another was under way, so no race was tried: {why}.",
                "Look for what the actors take turns at: a blocking driver or `db.step` on an "
                "event loop that they share, a single worker thread, or a pool of one connection. "
                "Give each actor its own."
                if self._guess
                else "Raise `limit`.",
            )

    def account(self) -> Account:
        if self._latest is None:
            return Account("", self._count, [])
        spent = sum(turn.costs[turn.chosen] for turn in self._latest.turns)
        which = "The replayed order" if self._replay else f"Order {self.tried} of the search"
        refusal = self._latest.shared.monitor.refusal
        return Account(
            f"{which}, with {count_of(spent, 'preemption')}",
            self._count,
            self._latest.shared.events,
            f"The server would not say who waits: {summarize(refusal)}" if refusal else "",
        )


def _work_for(environment: Environment, actors: Sequence[Actor], handles: list[Any]) -> list[Work]:
    __tracebackhide__ = True
    require_fork("interleave with processes=True")
    if environment.provider.in_process:
        cause = (
            f"{environment.provider.settings.name} lives in one process, which others cannot share."
        )
        raise StoreproofError("bad-hazard", cause, "Leave out processes=True on this provider.")
    after_fork = environment.before_fork()
    return [Work(actor, handle, after_fork) for actor, handle in zip(actors, handles, strict=True)]
