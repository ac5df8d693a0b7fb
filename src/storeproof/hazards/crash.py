"""Kills an actor at each point where its process could die."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import URL

from storeproof.hazards.actor_threads import DEADLINE, ActorThreads, kill
from storeproof.hazards.actors import (
    Actor,
    Attempt,
    broken_actor,
    check_actors,
    is_programming_error,
    reraise_test_failures,
)
from storeproof.hazards.lock_monitor import LockMonitor
from storeproof.hazards.points import PointSearch
from storeproof.hazards.search import Iteration, no_steps
from storeproof.hazards.steps import RunningActor, Step, following_threads
from storeproof.hazards.timeline import Event
from storeproof.hazards.unseen import UnseenWrites
from storeproof.observe.classify import verb_of
from storeproof.providers.base import Provider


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
            site = self._iteration.site
            crashing = _CrashingActor(search, LockMonitor(site))
            if site.engine and search.target is None:
                crashing.unseen = UnseenWrites(site.digest, search.checked)
            outcome = self._run(crashing, actor, deadline)
            if not crashing.stopped:
                _refuse_if_untested(outcome, search, site.provider)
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
        [handle] = self._iteration.handles(1)
        outcomes: list[Attempt] = []

        def claim(url: URL | None) -> RunningActor | None:
            """A process takes all its threads with it."""
            return crashing if url is None or self._iteration.site.owns(url) else None

        threads = ActorThreads([crashing], crashing.monitor, deadline)
        try:
            with following_threads(claim):
                threads.start(crashing, lambda: outcomes.append(crashing.perform(actor, handle)))
                threads.join()
        except BaseException:
            threads.stop()
            raise
        finally:
            crashing.monitor.close()
        if crashing.stopped:
            kill(crashing)
        crashing.is_finished = not crashing.stopped
        return outcomes[0]


def _refuse_if_untested(outcome: Attempt, search: PointSearch, provider: Provider) -> None:
    """An actor that fails by itself does too little to show anything."""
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
    def __init__(self, search: PointSearch, monitor: LockMonitor) -> None:
        super().__init__()
        self.monitor = monitor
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

    def send(self, step: Step, run: Callable[[], None]) -> None:
        __tracebackhide__ = True
        assert step.tracked is not None
        self.monitor.identify(step.tracked)
        ends_transaction = _ends_transaction(step)
        super().send(step, run)
        self.committed |= step.durable
        if ends_transaction or step.durable:
            self._reach_point("after", step)

    def _reach_point(self, side: str, step: Step) -> None:
        __tracebackhide__ = True
        with self._lock:
            shape = f"{side} {verb_of(step.text) if step.tracked else step.kind}"
            if not self.stopped and self._search.should_inject(shape):
                self.stopped, self.point = True, f"{side} {' '.join(step.text.split())}"
                note = f"{side} {step.text}" if side != "after" else "before the answer arrives"
                self._search.events.append(Event(0, f"CRASH {note}"))
        if self.stopped:
            self.refuse(step)


def _ends_transaction(step: Step) -> bool:
    return step.kind == "commit" and step.tracked is not None and step.tracked.open
