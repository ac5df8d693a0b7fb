"""An actor's side of an interleaving: it stops before each step until it is given the turn."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from storeproof.hazards.actors import Actor, Attempt
from storeproof.hazards.environment import Environment
from storeproof.hazards.lock_monitor import LockMonitor
from storeproof.hazards.running_actor import RunningActor
from storeproof.hazards.step import Step
from storeproof.hazards.timeline import Event
from storeproof.hazards.unseen import UnseenWrites
from storeproof.observe.operations import Sending, WouldWait

State = Literal["parked", "running", "woken", "busy", "done"]
"""`woken` has come out of a wait; `busy` found SQLite locked. Both go on without taking a turn."""

SAME_STATEMENT = 4
SAME_TEXT = 20
LONGEST_RUN = 200


@dataclass
class SchedulerState:
    """What the actors and the scheduler share, under `changed`."""

    monitor: LockMonitor
    changed: threading.Condition = field(default_factory=threading.Condition)
    events: list[Event] = field(default_factory=list)
    actors: list["ScheduledActor"] = field(default_factory=list)
    version: int = 0

    def log(self, event: Event) -> int:
        self.events.append(event)
        return len(self.events) - 1

    def touch(self) -> None:
        self.version += 1
        self.changed.notify_all()


class ScheduledActor(RunningActor):
    def __init__(
        self,
        environment: Environment,
        index: int,
        shared: SchedulerState,
        unseen: UnseenWrites | None,
        calls_only: bool,
    ) -> None:
        super().__init__(environment, index, unseen)
        self.state: State = "parked"
        self.next: Step | None = None
        self.waiting = False
        self.may_wait = False
        """Nobody is left to free SQLite's lock, so the step is to wait as it really would."""
        self.steps = 0
        self.began = self.ended = -1
        self.committed: int | None = None
        self.outcome = Attempt()
        self.is_resuming = False
        """It has been told to go on, and its thread has not yet noticed."""
        self.is_doing_own_work = False
        self._calls_only = calls_only
        self._run = 0
        self._texts: Counter[str] = Counter()
        self._statements: Counter[tuple[str, str]] = Counter()
        self._shared = shared
        self._has_written = False
        self._sent: dict[Step, Event] = {}

    @property
    def is_spinning(self) -> bool:
        """Whether it keeps repeating itself, with no other actor moving and nothing to show."""
        step = self.next
        return step is not None and (
            self._run >= LONGEST_RUN
            or self._texts[step.text] >= SAME_TEXT
            or self._statements[step.text, step.values] >= SAME_STATEMENT
        )

    def is_alone(self) -> bool:
        return not any(actor.waiting for actor in self._shared.actors)

    @contextmanager
    def doing_own_work(self) -> Iterator[None]:
        """The actor takes no step meanwhile, which must not be taken for a wait."""
        with self._shared.changed:
            self.is_doing_own_work = True
            self._shared.touch()
        try:
            yield
        finally:
            with self._shared.changed:
                self.is_doing_own_work = False
                self._shared.touch()

    def forget_repeats(self) -> None:
        self._run = 0
        self._texts.clear()
        self._statements.clear()

    def act(self, function: Actor, handle: object) -> None:
        outcome = self.perform(function, handle)
        with self._shared.changed:
            self._come_out_of_wait()
            self.outcome, self.state = outcome, "done"
            self.ended = self._shared.log(Event(self.index, ending=outcome))
            self._shared.touch()

    def begin_wait(self, note: str) -> None:
        if not self.waiting:
            self.waiting = True
            for step in self.in_flight:
                self._sent[step].answer = None
            self._shared.log(Event(self.index, note))

    def reach(self, step: Step) -> None:
        __tracebackhide__ = True
        with self._shared.changed:
            # Another of this actor's threads may be holding its place.
            self._shared.changed.wait_for(lambda: self.state in ("running", "done") or self.stopped)
            if self.state == "running" and not self.in_flight:
                self._come_out_of_wait()
                if self._may_switch_before(step):
                    self.next = step
                    self._pause("parked")
            if not self.stopped:
                self._log(step)
                return
        super().reach(step)

    def _may_switch_before(self, step: Step) -> bool:
        if self._calls_only:
            # The first call shares the turn in which the actor begins.
            return step.kind == "call" and any(sent.kind == "call" for sent in self._sent)
        return not step.private

    def _log(self, step: Step) -> None:
        self.steps += not step.private
        self._run += 1
        self._texts[step.text] += 1
        self._statements[step.text, step.values] += step.kind == "statement"
        self._sent[step] = Event(self.index, step=step, answer=step)
        self._shared.log(self._sent[step])
        self._shared.touch()

    def send(self, step: Step, send: Callable[[], Sending]) -> Sending:
        __tracebackhide__ = True
        assert step.connection is not None
        self.reach(step)
        if self.stopped and step not in self._sent:
            yield from send()
            return
        with self._shared.changed:
            self.in_flight.append(step)
        step.no_wait = step.connection.reports_busy and step.kind != "rollback"
        try:
            while True:
                try:
                    return (yield from send())
                except WouldWait:
                    self._wait_while_busy(step)
        finally:
            self._finish_step(step)

    def _wait_while_busy(self, step: Step) -> None:
        __tracebackhide__ = True
        with self._shared.changed:
            self.begin_wait("waits for SQLite's lock")
            self._pause("busy")
        if self.stopped:
            self.refuse()
        if self.may_wait:
            self.may_wait = step.no_wait = False

    def _finish_step(self, step: Step) -> None:
        with self._shared.changed:
            self.in_flight.remove(step)
            if not self.in_flight:
                self._come_out_of_wait(step)
            if step.changed:
                self._texts.clear()
            if step.durable:
                self._statements.clear()
            if step.durable or (step.kind == "commit" and not (step.result or self._has_written)):
                self.committed = len(self._shared.events) - 1
                self._has_written |= step.durable
            self._shared.touch()

    def _come_out_of_wait(self, step: Step | None = None) -> None:
        """Stays back until the actor that freed it has stopped, so that only one runs at a time."""
        if self.waiting and not self.stopped:
            self._pause("woken")
            self.waiting = False
            self._shared.log(Event(self.index, "goes on", answer=step))

    def _pause(self, state: State) -> None:
        if self.state == "running":
            self.state = state
            self._shared.touch()
            self._shared.changed.wait_for(lambda: self.state != state or self.stopped)
            self.is_resuming = False
            self._shared.touch()
