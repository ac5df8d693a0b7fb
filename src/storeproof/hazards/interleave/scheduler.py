"""Runs the actors once, one step at a time, in a given order.

An actor is in one of five states:

    parked --is given the turn--> running --reaches a step--> parked
    running --meets SQLite's lock--> busy --is tried again--> running
    running, and waiting for a lock --gets it--> woken --the others have stopped--> running
    running --returns--> done

Only the first of these is a choice, and so part of an order.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from storeproof import realtime
from storeproof.concurrency.borrowed_loop import Run, borrowing_loop
from storeproof.hazards.actor.attempt import NAMES, Actor, Attempt
from storeproof.hazards.actor.environment import Environment, LockMonitor
from storeproof.hazards.actor.running import RunningActor, current_actor
from storeproof.hazards.actor.threads import ActorThreads
from storeproof.hazards.interleave.asyncio_locks import sharing_locks
from storeproof.hazards.interleave.blocking import BlockDetector, Wait, is_deadlock
from storeproof.hazards.interleave.footprints import NOTHING, OPAQUE, Footprints
from storeproof.hazards.interleave.orders import Turn
from storeproof.hazards.interleave.scheduled_actor import ScheduledActor, SchedulerState
from storeproof.hazards.stepping.interceptor import taking_steps
from storeproof.hazards.stepping.unseen import Checked, UnseenWrites
from storeproof.hazards.timeline import Event
from storeproof.observe.callers import source_line

MIN_POLL_SECONDS = 0.002
MAX_POLL_SECONDS = 0.02


@dataclass(frozen=True, kw_only=True)
class Interleaved(Attempt):
    """An attempt, with its positions in the one order of events."""

    began: int
    committed: int | None
    """Its last commit that changed something, or else its last commit."""
    ended: int


class Scheduler:
    def __init__(
        self,
        count: int,
        environment: Environment,
        deadline: float,
        checked: Checked | None,
        calls_only: bool = False,
        polls: dict[int, set[str]] | None = None,
    ) -> None:
        __tracebackhide__ = True
        self.shared = SchedulerState(LockMonitor(environment.namespace.locks), polls or {})
        self.unseen = (
            UnseenWrites(environment.digest, checked) if environment.digest and checked else None
        )
        self.actors = [
            ScheduledActor(environment, index, self.shared, self.unseen, calls_only)
            for index in range(count)
        ]
        self.shared.actors = self.actors
        self.turns: list[Turn] = []
        self.guess = ""
        """The first wait that was only guessed."""
        self.has_python_wait = False
        self.has_retried = False
        self.strayed = False
        """Whether a thread of no actor's took a step."""
        self.environment = environment
        self._threads = ActorThreads(self.actors, deadline)
        self._detector = BlockDetector(self.shared.monitor, self.actors, self._threads.by_actor)
        self._has_waited = False
        self._first_events: list[int] = []
        """Where each turn begins."""

    def run(
        self,
        functions: Sequence[Actor],
        handles: Sequence[object],
        order: Sequence[int],
        on_tests_loop: bool = False,
    ) -> list[Interleaved]:
        """Follows `order` for as long as it can be followed, and then preempts nobody."""
        __tracebackhide__ = True
        planned = list(order)
        with (
            taking_steps(self.environment, self._note_stray),
            sharing_locks(_note_await),
            borrowing_loop(on_tests_loop) as run,
        ):
            try:
                while parked := self._wait_for_next_turn():
                    costs = self._costs(parked)
                    if not planned or planned[0] not in costs:
                        planned = [min(costs, key=costs.__getitem__)]
                    index = planned.pop(0)
                    self._give_turn(index, costs, functions[index], handles[index], run)
                self._threads.join()
            except BaseException:
                self._abort()
                raise
        for actor in self.actors:
            actor.is_finished = True
        return [
            Interleaved(
                s.outcome.value,
                s.outcome.error,
                began=s.began,
                committed=s.committed,
                ended=s.ended,
            )
            for s in self.actors
        ]

    def turns_with(self, footprints: Footprints) -> list[Turn]:
        events, turns = self.shared.events, []
        ends = [*self._first_events[1:], len(events)]
        for turn, first, end in zip(self.turns, self._first_events, ends, strict=True):
            touched = NOTHING
            for event in events[first:end]:
                if event.step:
                    touched |= footprints.of(event.actor, event.step)
                if event.actor != turn.chosen:
                    touched = OPAQUE
            turns.append(replace(turn, footprint=touched))
        return turns

    def _note_stray(self) -> None:
        self.strayed = True

    def _abort(self) -> None:
        with self.shared.changed:
            described = len(self.shared.events)
            for actor in self.actors:
                actor.stopped = True
            self.shared.touch()
        self._threads.stop()
        del self.shared.events[described:]

    def _costs(self, parked: list[ScheduledActor]) -> dict[int, int]:
        last = self.actors[self.turns[-1].chosen] if self.turns else None
        if last not in parked or last is None:
            return {actor.index: 0 for actor in parked}
        if len(parked) > 1 and last.is_spinning:
            self.has_retried = True
            line = last.next and last.next.line
            self.shared.limits[
                f"a loop{f' at {line}' if line else ''} was taken for a retry loop"
            ] = None
            # A retry loop may never end unless another actor moves, so actors take turns.
            last = min(parked, key=lambda s: (s.index <= self.turns[-1].chosen, s.index))
        return {actor.index: int(actor is not last) for actor in parked}

    def _give_turn(
        self, index: int, costs: dict[int, int], function: Actor, handle: object, run: Run | None
    ) -> None:
        actor = self.actors[index]
        with self.shared.changed:
            if self.turns and self.turns[-1].chosen != index:
                actor.forget_repeats()
            shape = tuple((other, _shape(self.actors[other])) for other in costs)
            self.turns.append(Turn(costs, index, shape, self._has_waited))
            self._first_events.append(len(self.shared.events))
            self._release(actor)
            if actor.began < 0:
                actor.began = self.shared.log(Event(index, "begins"))
                self._threads.start(actor, partial(actor.act, function, handle, run), handle)

    def _release(self, actor: ScheduledActor) -> None:
        actor.state, actor.is_resuming = "running", actor.began >= 0
        self.shared.touch()

    def _wait_for_next_turn(self) -> list[ScheduledActor]:
        """Waits until nobody is running, and gives those who can go next: none at the end."""
        __tracebackhide__ = True
        shared = self.shared
        retried: set[ScheduledActor] = set()
        while True:
            version, waits = self._wait_until_none_runs()
            with shared.changed:
                if version != shared.version:
                    continue
                for actor in self.actors:
                    if actor in waits:
                        self._note_wait(actor, waits[actor])
                self._has_waited |= bool(waits)
                busy = self._in("busy")
                if woken := self._in("woken"):
                    retried.clear()
                    self._release(woken[0])
                elif untried := [actor for actor in busy if actor not in retried]:
                    retried.add(untried[0])
                    self._release(untried[0])
                elif (parked := self._in("parked")) and not is_deadlock(waits):
                    return parked
                elif not waits and not busy:
                    return []
                elif busy and not any(wait.guessed for wait in waits.values()):
                    victim = min(busy, key=lambda actor: actor.in_flight[0].kind == "commit")
                    victim.may_wait = True
                    self._release(victim)
                else:
                    # All are waiting: it is for the server to pick its deadlock victim.
                    shared.changed.wait(MAX_POLL_SECONDS)
                    retried.clear()

    def _wait_until_none_runs(self) -> tuple[int, dict[RunningActor, Wait]]:
        """Gives the waits, and the version of the shared state for which they hold."""
        __tracebackhide__ = True
        shared, seen, pause = self.shared, -1, MIN_POLL_SECONDS
        while True:
            self._threads.check_deadline()
            with shared.changed:
                if seen == shared.version:
                    shared.changed.wait(pause)
                else:
                    self._wait_until_all_wait(pause)
                running: dict[RunningActor, bool] = {s: s.waiting for s in self._in("running")}
                resuming = any(s.is_resuming or s.is_doing_own_work for s in self.actors)
                moved, seen = seen != shared.version, shared.version
            if not running:
                return seen, {}
            if moved:
                self._detector.restart()
            pause = MIN_POLL_SECONDS if moved else min(pause * 1.5, MAX_POLL_SECONDS)
            if not resuming and (waits := self._detector.waits(running)) is not None:
                return seen, waits

    def _wait_until_all_wait(self, seconds: float) -> None:
        """Waits until every running actor is blocked.

        `Condition.wait_for` would count the seconds on a clock that a test can freeze.
        """
        end = realtime.perf_counter() + seconds
        while not all(actor.waiting for actor in self._in("running")):
            if not self.shared.changed.wait(max(0, end - realtime.perf_counter())):
                return

    def _in(self, state: str) -> list[ScheduledActor]:
        return [actor for actor in self.actors if actor.state == state]

    def _note_wait(self, actor: ScheduledActor, wait: Wait) -> None:
        actor.begin_wait(self._describe(wait))
        limits = self.shared.limits
        self.has_python_wait |= bool(wait.where)
        if wait.guessed:
            where = wait.where or next((str(s.line) for s in actor.in_flight if s.line), "")
            limit = f"a wait{where and f' at {where}'} was guessed from time"
            self.guess, limits[limit] = self.guess or limit, None
        elif wait.where and not (wait.is_file_lock or self.environment.provider.in_process):
            kept_apart = f"a Python lock at {wait.where} kept the actors apart"
            limits[f"{kept_apart}, and separate processes would not share it"] = None

    def _describe(self, wait: Wait) -> str:
        holders = " and ".join(NAMES[actor.index] for actor in self.actors if actor in wait.holders)
        if wait.guessed:
            return f"seems to wait{wait.where and f' at {wait.where}'} (a guess from time)"
        if wait.where:
            return f"waits for a {'file' if wait.is_file_lock else 'Python'} lock at {wait.where}"
        return f"waits for {holders or 'a lock'}"


def _note_await(primitive: object, future: asyncio.Future[Any]) -> bool:
    actor = current_actor()
    # An event says nothing of other actors: psycopg awaits one while it connects.
    if actor and isinstance(primitive, asyncio.Lock | asyncio.Semaphore):
        actor.awaited, actor.awaited_at = future, str(source_line() or "an `await`")
    return actor is not None


def _shape(actor: ScheduledActor) -> str:
    return actor.next.shape if actor.next else "begin"
