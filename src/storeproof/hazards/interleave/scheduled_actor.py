"""An actor's side of an interleaving: it stops before each step until it is given the turn."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from storeproof.concurrency.borrowed_loop import Run
from storeproof.concurrency.condition import Condition, Until
from storeproof.hazards.actor.attempt import Actor, Attempt
from storeproof.hazards.actor.environment import Environment, LockMonitor
from storeproof.hazards.actor.running import RunningActor
from storeproof.hazards.interleave.retries import Repeats
from storeproof.hazards.stepping.model import Step
from storeproof.hazards.stepping.unseen import UnseenWrites
from storeproof.hazards.timeline import Event
from storeproof.observe.callers import source_line
from storeproof.observe.operations import Sending, WouldWait

Waiting = Iterable[Callable[[], object]]
State = Literal["parked", "running", "woken", "busy", "done"]
"""`woken` has come out of a wait; `busy` found SQLite locked. Both go on without taking a turn."""


@dataclass
class SchedulerState:
    """What the actors and the scheduler share, under `changed`."""

    monitor: LockMonitor
    polls: dict[int, set[str]]
    """For each actor, the reads that it repeats until another actor moves."""
    changed: Condition = field(default_factory=Condition)
    events: list[Event] = field(default_factory=list)
    actors: list["ScheduledActor"] = field(default_factory=list)
    version: int = 0
    limits: dict[str, None] = field(default_factory=dict)
    has_overlap: bool = False
    """Whether an actor took a step while another stood before one."""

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
        self.divides_calls = not calls_only
        self._shared = shared
        self.forget_repeats()
        self._has_written = False
        self._sent: dict[Step, Event] = {}

    @property
    def is_spinning(self) -> bool:
        """Whether it keeps repeating itself, with no other actor moving and nothing to show."""
        return self.next is not None and self._repeats.is_retry(self.next)

    def note_limit(self, limit: str) -> None:
        line = source_line()
        self._shared.limits[f"{limit} at {line}" if line else limit] = None

    def is_alone(self) -> bool:
        return not any(actor.waiting for actor in self._shared.actors)

    @contextmanager
    def doing_own_work(self) -> Iterator[None]:
        """Marks Storeproof's own work, so that the lack of steps is not taken for a wait."""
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
        self._repeats = Repeats(self._shared.polls.setdefault(self.index, set()))

    def act(self, function: Actor, handle: object, run: Run | None) -> None:
        outcome = self.perform(function, handle, run)
        _block(self._come_out_of_wait())
        with self._shared.changed:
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
        _block(self._reach(step))

    def _reach(self, step: Step) -> Sending:
        __tracebackhide__ = True
        changed, has_paused = self._shared.changed, False
        self._repeats.note_reached()
        while not self.stopped:
            with changed:
                is_first = self.state == "running" and not self.in_flight
                if self.state not in ("running", "done"):
                    # Another of this actor's threads or tasks is holding its place.
                    wait = self._until(lambda: self.state in ("running", "done"))
                elif is_first and self.waiting:
                    wait = self._come_out_of_wait()
                elif is_first and not has_paused and self._may_switch_before(step):
                    self.next, has_paused = step, True
                    wait = self._pause("parked")
                else:
                    return self._log(step)
            yield from wait
        super().reach(step)

    def _may_switch_before(self, step: Step) -> bool:
        if self._calls_only:
            # The first call shares the turn in which the actor begins.
            return step.kind == "call" and any(sent.kind == "call" for sent in self._sent)
        return not step.private

    def _log(self, step: Step) -> None:
        self.steps += not step.private
        self._repeats.note_sent(step)
        self._shared.has_overlap |= not step.private and any(
            other.state == "parked" and other.next
            for other in self._shared.actors
            if other is not self
        )
        if step.connection:
            self.in_flight.append(step)
        self._sent[step] = Event(self.index, step=step, answer=step)
        self._shared.log(self._sent[step])
        self._shared.touch()

    def send(self, step: Step, send: Callable[[], Sending]) -> Sending:
        __tracebackhide__ = True
        assert step.connection is not None
        yield from self._reach(step)
        if step not in self._sent:
            yield from send()
            return
        step.no_wait = step.connection.reports_busy and step.kind != "rollback"
        try:
            while True:
                try:
                    yield from send()
                    break
                except WouldWait:
                    yield from self._wait_while_busy(step)
        except GeneratorExit:
            _block(self._finish_step(step))
            raise
        except BaseException:
            yield from self._finish_step(step)
            raise
        yield from self._finish_step(step)

    def _wait_while_busy(self, step: Step) -> Sending:
        __tracebackhide__ = True
        with self._shared.changed:
            self.begin_wait("waits for SQLite's lock")
            wait = self._pause("busy")
        yield from wait
        if self.stopped:
            self.refuse()
        if self.may_wait:
            self.may_wait = step.no_wait = False

    def _finish_step(self, step: Step) -> Sending:
        with self._shared.changed:
            self.in_flight.remove(step)
            self._shared.touch()
            wait = () if self.in_flight else self._come_out_of_wait(step)
        yield from wait
        with self._shared.changed:
            self._repeats.note_answered(step)
            if step.durable or (step.kind == "commit" and not (step.result or self._has_written)):
                self.committed = len(self._shared.events) - 1
                self._has_written |= step.durable

    def _come_out_of_wait(self, step: Step | None = None) -> Waiting:
        """Stays back until the actor that freed it has stopped, so that only one runs at a time."""

        def go_on() -> None:
            self.waiting = False
            self._shared.log(Event(self.index, "goes on", answer=step))

        with self._shared.changed:
            return self._pause("woken", go_on) if self.waiting and not self.stopped else ()

    def _pause(self, state: State, then: Callable[[], None] = lambda: None) -> Waiting:
        """Changes the state at once. The wait that it gives is made without the lock."""
        if self.state != "running":
            then()
            return ()
        self.state = state
        self._shared.touch()

        def wait() -> Sending:
            try:
                yield from self._until(lambda: self.state != state)
            finally:
                with self._shared.changed:
                    if self.state == state:  # Its task was cancelled, or it was stopped.
                        self.state = "running"
                    self.is_resuming = False
                    then()
                    self._shared.touch()

        return wait()

    def _until(self, is_over: Callable[[], bool]) -> Waiting:
        return (one for one in [Until(self._shared.changed, lambda: is_over() or self.stopped)])


def _block(waits: Waiting) -> None:
    __tracebackhide__ = True
    for wait in waits:
        wait()
