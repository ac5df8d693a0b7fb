"""Every order of some actors' calls, within one run of a test.

`interleave` also switches between a store's statements, which can leave too many orders to try
them all. Where a store's calls are known to be atomic, a whole call can be one turn.
"""

from collections.abc import Iterator
from typing import TypeVar, cast

from storeproof.hazards.actor.attempt import (
    NAMES,
    Actor,
    Attempt,
    check_actors,
    reraise_test_failures,
)
from storeproof.hazards.actor.threads import DEADLINE
from storeproof.hazards.faulty import stepping
from storeproof.hazards.interleave.orders import Orders
from storeproof.hazards.interleave.scheduler import Scheduler
from storeproof.hazards.race import Race

Store = TypeVar("Store")


class CallOrder:
    """One order of calls.

    Call it once, as `race` is called. Only calls through `stepping(store)` take turns.
    """

    def __init__(self, race: Race, orders: Orders) -> None:
        self._race = race
        self._orders = orders
        self.calls: list[str] = []
        """In the order in which they were made, such as `A.save`."""

    def stepping(self, store: Store) -> Store:
        return cast(Store, stepping(store))

    def __call__(self, *actors: Actor) -> list[Attempt]:
        __tracebackhide__ = True
        check_actors("each_order_of_calls", actors, fewest=2)
        scheduler = Scheduler(len(actors), self._race.environment, DEADLINE, None, calls_only=True)
        attempts = scheduler.run(
            actors, self._race.environment.handles(len(actors)), self._orders.next()
        )
        self.calls = [
            f"{NAMES[event.actor]}.{event.step.text.rpartition('.')[2]}"
            for event in scheduler.shared.events
            if event.step and event.step.kind == "call"
        ]
        reraise_test_failures(attempts)
        self._orders.record(scheduler.turns)
        return list(attempts)


def each_order_of_calls(race: Race) -> Iterator[CallOrder]:
    """Yields each order of the actors' calls.

    The database is not reset between orders, so each must work on data of its own.
    """
    orders = Orders(preemptions=None)
    while orders.more:
        yield CallOrder(race, orders)
