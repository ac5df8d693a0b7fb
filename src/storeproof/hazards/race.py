"""Real threads behind a barrier."""

import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Any

from storeproof import realtime
from storeproof.concurrency.loop import LoopThread
from storeproof.hazards.actor_threads import ActorThreads
from storeproof.hazards.actors import (
    Actor,
    Attempt,
    broken_actor,
    check_actors,
    is_programming_error,
    reraise_test_failures,
)
from storeproof.hazards.lock_monitor import LockMonitor, Site
from storeproof.hazards.steps import RunningActor, Step

DEADLINE = 60.0
MAX_PAUSES = 400


class Race:
    def __init__(self, site: Site, handles: Callable[[int], list[Any]]) -> None:
        self.site = site
        # Any other store gives way whenever it waits for its disk or its server.
        self._delays = Random(0) if site.provider.in_process else None
        self.handles = handles

    def __call__(self, *actors: Actor, deadline: float = DEADLINE) -> list[Attempt]:
        """Starts the actors at the same moment, and waits for them all."""
        __tracebackhide__ = True
        check_actors("race", actors, fewest=1)
        if self._delays:
            spread = self._delays.choice([1, 10, 40])
            actors = tuple(_yielding_often(one, self._delays.randrange(spread)) for one in actors)
        attempts = run_freely(actors, self.handles(len(actors)), self.site, deadline)
        reraise_test_failures(attempts)
        if attempts[0].error and all(
            is_programming_error(one.error, self.site.provider) for one in attempts
        ):
            raise broken_actor("Every actor failed", attempts[0].error)
        return attempts


def _yielding_often(actor: Actor, delay: int) -> Actor:
    """Lets other threads run at each function call and return, and `delay` times at first.

    Otherwise a call on a store in memory ends well within one turn at the interpreter's lock, and
    a store with no locking at all wins every race.
    """

    def act(handle: object) -> object:
        pauses = iter(range(MAX_PAUSES))

        def pause(*event: object) -> None:
            if next(pauses, None) is not None:
                realtime.sleep(0)

        for _ in range(delay):
            pause()
        outer = sys.getprofile()
        sys.setprofile(pause)
        try:
            return actor(handle)
        finally:
            sys.setprofile(outer)

    return act


class _RacingActor(RunningActor):
    """Steps pass at once. They are watched only so that a deadline can end them."""

    def __init__(self, monitor: LockMonitor) -> None:
        super().__init__()
        self._monitor = monitor

    def send(self, step: Step, run: Callable[[], None]) -> None:
        __tracebackhide__ = True
        # Elsewhere it would cost a round trip, and cancelling needs no number.
        if step.tracked and step.tracked.family in ("postgresql", "mysql"):
            self._monitor.identify(step.tracked)
        super().send(step, run)


def run_freely(
    actors: Sequence[Actor], handles: Sequence[object], site: Site, deadline: float
) -> list[Attempt]:
    __tracebackhide__ = True
    barrier = threading.Barrier(len(actors))
    attempts: dict[int, Attempt] = {}
    monitor, loop = LockMonitor(site), LoopThread()
    runners = [_RacingActor(monitor) for _ in actors]
    threads = ActorThreads(runners, monitor, deadline)

    def act(index: int) -> None:
        try:
            barrier.wait()
        except threading.BrokenBarrierError:
            return
        attempts[index] = runners[index].perform(actors[index], handles[index], loop.run)

    try:
        for index, runner in enumerate(runners):
            threads.start(runner, partial(act, index))
        threads.join()
    except BaseException:
        barrier.abort()
        for runner in runners:
            runner.stopped = True
        loop.close()
        threads.stop()
        raise
    finally:
        loop.close()
        monitor.close()
    for runner in runners:
        runner.is_finished = True
    return [attempts[index] for index in range(len(actors))]
