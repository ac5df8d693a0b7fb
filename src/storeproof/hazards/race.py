"""Real threads behind a barrier."""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from random import Random

from storeproof import realtime
from storeproof.concurrency.awaitables import running_loop
from storeproof.concurrency.borrowed_loop import Run, borrowing_loop
from storeproof.concurrency.loop import LoopThread
from storeproof.hazards.actor.attempt import (
    Actor,
    Attempt,
    broken_actor,
    check_actors,
    is_programming_error,
    reraise_test_failures,
)
from storeproof.hazards.actor.environment import Environment
from storeproof.hazards.actor.running import RunningActor
from storeproof.hazards.actor.threads import ActorThreads
from storeproof.hazards.stepping.interceptor import taking_steps

DEADLINE = 60.0
MAX_PAUSES = 400


class Race:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        # Any other store gives way whenever it waits for its disk or its server.
        self._delays = Random(0) if environment.provider.in_process else None

    def __call__(self, *actors: Actor, deadline: float = DEADLINE) -> list[Attempt]:
        """Starts the actors at the same moment, and waits for them all."""
        __tracebackhide__ = True
        check_actors("race", actors, fewest=1)
        if self._delays:
            spread = self._delays.choice([1, 10, 40])
            actors = tuple(_yielding_often(one, self._delays.randrange(spread)) for one in actors)
        attempts = _run_freely(
            actors, self.environment.handles(len(actors)), self.environment, deadline
        )
        reraise_test_failures(attempts)
        if attempts[0].error and all(
            is_programming_error(one.error, self.environment.provider) for one in attempts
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
        _set_profile(pause)
        try:
            return actor(handle)
        finally:
            _set_profile(outer)

    return act


def run_alone(actor: Actor, environment: Environment, deadline: float) -> Attempt:
    """Runs one actor on the test's thread, since sqlite3 lets no other use its connections."""
    __tracebackhide__ = True
    if running_loop():  # The actor may want to run a loop of its own.
        return _run_freely([actor], [None], environment, deadline)[0]
    runner, attempts = RunningActor(environment), list[Attempt]()
    with taking_steps(environment), borrowing_loop() as run, closing(LoopThread()) as loop:
        ActorThreads([runner], deadline).run_here(
            runner, lambda: attempts.append(runner.perform(actor, None, run or loop.run))
        )
    runner.is_finished = True
    return attempts[0]


def _run_freely(
    actors: Sequence[Actor], handles: Sequence[object], environment: Environment, deadline: float
) -> list[Attempt]:
    __tracebackhide__ = True
    barrier = threading.Barrier(len(actors))
    attempts: dict[int, Attempt] = {}
    runners = [RunningActor(environment, index) for index in range(len(actors))]
    threads, loop = ActorThreads(runners, deadline), LoopThread()

    def act(index: int, run: Run) -> None:
        try:
            barrier.wait()
        except threading.BrokenBarrierError:
            return
        attempts[index] = runners[index].perform(actors[index], handles[index], run)

    try:
        # Steps pass at once. They are followed only so that a deadline can end them.
        with taking_steps(environment), borrowing_loop() as run:
            try:
                for index, runner in enumerate(runners):
                    threads.start(runner, partial(act, index, run or loop.run), handles[index])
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
    for runner in runners:
        runner.is_finished = True
    return [attempts[index] for index in range(len(actors))]


def _set_profile(function: Callable[..., object] | None) -> None:
    """Calls `sys.setprofile`, which Python 3.11 refuses while another thread is inside it."""
    while True:
        try:
            return sys.setprofile(function)
        except RuntimeError as error:
            if "is being installed" not in str(error):
                raise
            realtime.sleep(0)
