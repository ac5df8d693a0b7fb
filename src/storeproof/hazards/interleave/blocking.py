"""Decides whether the actors that are still running are all waiting for others."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from storeproof import realtime
from storeproof.hazards.actor.environment import LockMonitor
from storeproof.hazards.actor.running import RunningActor
from storeproof.hazards.actor.thread_probe import (
    ThreadSample,
    current_line,
    sample_process,
    sample_thread,
)
from storeproof.providers.locks import Waits

ASSUME_BLOCKED_AFTER_SECONDS = 1.0
"""How long an actor may take no step before that counts as a wait, if no server says."""
ASSUME_STILL_BLOCKED_AFTER_SECONDS = 0.1
"""The same, for an actor that was already waiting before the latest step."""
ASSUME_SLOW_ACTOR_BLOCKED_AFTER_SECONDS = 5.0
"""The same, for an actor that looks slow: it computes, connects, or takes one long sleep."""
MIN_SECONDS_BEFORE_SAMPLING = 0.001
"""Most gaps between steps are shorter, and sampling a thread slows it down."""
EQUAL_SAMPLES_NEEDED = 3


@dataclass(frozen=True)
class Wait:
    holders: frozenset[RunningActor] = frozenset()
    where: str = ""
    guessed: bool = False
    is_file_lock: bool = False


@dataclass
class BlockDetector:
    monitor: LockMonitor
    actors: Sequence[RunningActor]
    threads: Mapping[RunningActor, threading.Thread]
    _since: float = 0.0
    _samples: dict[RunningActor, list[ThreadSample]] = field(default_factory=dict)

    def restart(self) -> None:
        """Forgets the samples so far, since something has moved."""
        self._since = realtime.perf_counter()
        self._samples.clear()

    def waits(self, running: Mapping[RunningActor, bool]) -> dict[RunningActor, Wait] | None:
        """Says what the running actors wait for, or gives None unless all are waiting.

        `running` says of each whether it was waiting before.
        """
        asked = {
            actor: [
                step.connection.session if step.connection else None
                for step in list(actor.in_flight)
            ]
            for actor in running
        }
        sessions = {
            session for numbers in asked.values() for session in numbers if session is not None
        }
        answer = self.monitor.waits(sessions) if sessions else None
        found = {}
        for actor, was_waiting in running.items():
            known = [session for session in asked[actor] if session is not None]
            if not asked[actor]:
                wait = self._in_python(actor, was_waiting)
            elif answer is None or len(known) < len(asked[actor]):
                wait = self._by_time(actor, was_waiting)
            else:
                wait = self._on_server(known, answer)
            if wait is None:
                return None
            found[actor] = wait
        return found

    def _on_server(self, sessions: list[int], answer: Waits) -> Wait | None:
        owners = {
            connection.session: actor
            for actor in self.actors
            for connection in list(actor.connections)
        }
        holders: set[RunningActor] = set()
        for session in sessions:
            if session not in answer:
                named = (
                    self._idle_seconds() > ASSUME_STILL_BLOCKED_AFTER_SECONDS
                    and self.monitor.locks.may_be_waiting(session)
                )
                return Wait(guessed=True) if named else None
            blockers = answer[session]
            # A wait for anyone else, such as autovacuum, ends by itself.
            if blockers is not None and not blockers & owners.keys():
                return None
            holders.update(owners[blocker] for blocker in blockers or () if blocker in owners)
        return Wait(frozenset(holders))

    def _in_python(self, actor: RunningActor, was_waiting: bool) -> Wait | None:
        if not was_waiting and self._idle_seconds() < MIN_SECONDS_BEFORE_SAMPLING:
            return None
        thread = self.threads[actor]
        samples = self._samples.setdefault(actor, [])
        latest = sample_process(actor.process) if actor.process else sample_thread(thread)
        samples.append(latest)
        if actor.awaited is not None and not actor.awaited.done():
            return Wait(where=actor.awaited_at)
        still = samples[-EQUAL_SAMPLES_NEEDED:].count(latest) == EQUAL_SAMPLES_NEEDED
        on_lock = latest.doing in ("lock", "flock") or (
            latest.doing == "signal" and not actor.has_threads()
        )
        if still and on_lock:
            return Wait(where=self._line_of(actor), is_file_lock=latest.doing == "flock")
        # A loop that polls for a lock also sleeps, but keeps waking.
        recent = samples[len(samples) // 2 :]
        slow = all(sample.doing == "work" for sample in recent) or (
            latest.doing == "sleep" and recent.count(latest) == len(recent)
        )
        limit = ASSUME_SLOW_ACTOR_BLOCKED_AFTER_SECONDS if slow else _limit(was_waiting)
        if self._idle_seconds() > limit:
            return Wait(where=self._line_of(actor), guessed=True)
        return None

    def _line_of(self, actor: RunningActor) -> str:
        return "a line between its steps" if actor.process else current_line(self.threads[actor])

    def _by_time(self, actor: RunningActor, was_waiting: bool) -> Wait | None:
        # A driver that reports a busy database is, until it does, only slow.
        if any(step.connection and step.connection.reports_busy for step in list(actor.in_flight)):
            return None
        return Wait(guessed=True) if self._idle_seconds() > _limit(was_waiting) else None

    def _idle_seconds(self) -> float:
        return realtime.perf_counter() - self._since


def _limit(was_waiting: bool) -> float:
    return ASSUME_STILL_BLOCKED_AFTER_SECONDS if was_waiting else ASSUME_BLOCKED_AFTER_SECONDS


def is_deadlock(waits: Mapping[RunningActor, Wait]) -> bool:
    try:
        TopologicalSorter({actor: wait.holders for actor, wait in waits.items()}).prepare()
    except CycleError:
        return True
    return False
