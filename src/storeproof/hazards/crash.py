"""Kills an actor at each point where its process could die."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from storeproof.concurrency.borrowed_loop import borrowing_loop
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
from storeproof.hazards.actor.threads import DEADLINE, ActorThreads
from storeproof.hazards.points import PointSearch
from storeproof.hazards.search import Iteration, no_steps
from storeproof.hazards.stepping.interceptor import taking_steps
from storeproof.hazards.stepping.model import Step
from storeproof.hazards.stepping.unseen import UnseenWrites
from storeproof.hazards.timeline import Event
from storeproof.observe.operations import Sending
from storeproof.providers.api.base import Provider


@dataclass(frozen=True)
class Crashed:
    point: str
    """Where the actor died, such as "before COMMIT"."""
    committed: bool
    """Whether it had committed a change by then."""


class Crash:
    def __init__(self, iteration: Iteration) -> None:
        self._iteration = iteration

    def __call__(self, actor: Actor, *, deadline: float = DEADLINE) -> Crashed:
        """Kills the actor at one point. The test runs again for each of the others."""
        __tracebackhide__ = True
        with self._iteration.keeping_errors():
            check_actors("crash", [actor], fewest=1)
            search = self._iteration.search("crash", lambda replay: PointSearch("crash", replay))
            search.begin()
            environment = self._iteration.environment
            crashing = _CrashingActor(environment, search)
            if environment.digest and search.target is None:
                crashing.unseen = UnseenWrites(environment.digest, search.checked)
            outcome = self._run(crashing, actor, deadline)
            if not crashing.stopped:
                _refuse_if_untested(outcome, search, environment.provider)
            if crashing.unseen:
                crashing.unseen.check(lambda _: "The actor")
            if search.end():
                return Crashed(crashing.point, crashing.committed)
            if not crashing.stopped and not search.points[-1].startswith("after"):
                # There is no crash point after the last step, so count this complete run as one.
                search.tried += 1
                return Crashed("at the end", crashing.committed or not crashing.connections)
        self._iteration.is_discovery_run = True
        self._iteration.end_early()

    def _run(self, crashing: "_CrashingActor", actor: Actor, deadline: float) -> Attempt:
        __tracebackhide__ = True
        [handle] = self._iteration.environment.handles(1)
        outcomes: list[Attempt] = []

        threads = ActorThreads([crashing], deadline)
        # A process takes all its threads with it, so a step on any thread is this actor's.
        with taking_steps(crashing.environment, lambda: crashing), borrowing_loop() as run:
            try:
                threads.start(
                    crashing, lambda: outcomes.append(crashing.perform(actor, handle, run)), handle
                )
                threads.join()
            except BaseException:
                threads.stop()
                raise
        crashing.is_finished = not crashing.stopped
        return outcomes[0]


def _refuse_if_untested(outcome: Attempt, search: PointSearch, provider: Provider) -> None:
    """Raises if the actor failed with no crash.

    An actor that fails by itself does too little to show anything.
    """
    __tracebackhide__ = True
    search.events.append(Event(0, ending=outcome))
    reraise_test_failures([outcome])
    if outcome.error is not None:
        if is_programming_error(outcome.error, provider):
            raise broken_actor("The actor failed with no crash", outcome.error)
        raise outcome.error
    if not search.points:
        raise no_steps("The actor")


class _CrashingActor(RunningActor):
    def __init__(self, environment: Environment, search: PointSearch) -> None:
        super().__init__(environment)
        self.point = ""
        self.committed = False
        self._search = search
        self._lock = threading.Lock()

    def reach(self, step: Step) -> None:
        __tracebackhide__ = True
        if step.kind != "rollback" and (
            self.stopped or _ends_transaction(step) or not step.private
        ):
            self._reach_point("at" if step.kind == "mark" else "before", step)
        if not self.stopped:
            self._search.events.append(Event(0, step=step, answer=step))

    def leave_call(self, step: Step) -> None:
        __tracebackhide__ = True
        super().leave_call(step)
        self._reach_point("after", step)

    def send(self, step: Step, send: Callable[[], Sending]) -> Sending:
        __tracebackhide__ = True
        ends_transaction = _ends_transaction(step)
        yield from super().send(step, send)
        self.committed |= step.durable
        if ends_transaction or step.durable:
            self._reach_point("after", step)

    def _reach_point(self, side: str, step: Step) -> None:
        __tracebackhide__ = True
        with self._lock:
            shape = f"{side} {step.shape}"
            if not self.stopped and self._search.should_inject(shape):
                self.stopped, self.point = True, f"{side} {' '.join(step.text.split())}"
                note = f"{side} {step.text}" if side != "after" else "before the answer arrives"
                self._search.events.append(Event(0, f"CRASH {note}"))
        if self.stopped:
            self.refuse()


def _ends_transaction(step: Step) -> bool:
    return step.kind == "commit" and step.connection is not None and step.connection.is_open
