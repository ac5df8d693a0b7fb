"""Notices an actor that changes the database between its steps, as a subprocess does.

A search cannot switch or crash inside such work, so it must not pass. Only one actor runs at a
time. A digest is therefore taken when one starts a stretch with no step that writes, and again
when that stretch ends. Digests are slow, so a stretch is checked only the first time that an actor
gets there by the same steps and answers, and after as many commits of others.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from storeproof import realtime
from storeproof.hazards.stepping.model import Step
from storeproof.observe.operations import Sending
from storeproof.problems import StoreproofError


class CheckedActor(Protocol):
    index: int
    stopped: bool

    def is_alone(self) -> bool: ...
    def doing_own_work(self) -> AbstractContextManager[None]: ...
    def send(self, step: Step, send: Callable[[], Sending]) -> Sending: ...


Position = tuple[int, int]
"""A hash of an actor's steps so far, and the number of commits by other actors."""


@dataclass
class Checked:
    """What the iterations of one search have looked at."""

    positions: set[Position] = field(default_factory=set)
    is_blind: bool = False
    """Whether the database gave no digest even before the first step."""


@dataclass
class _Stretch:
    actor: CheckedActor
    position: Position
    digest: object
    has_sql: bool


@dataclass
class _Progress:
    history: int = 0
    commits: int = 0
    sending: int = 0
    latest: str = ""
    marks_its_steps: bool = False


class UnseenWrites:
    """The checks of one iteration."""

    def __init__(self, digest: Callable[[], object | None], checked: Checked) -> None:
        self.seconds = 0.0
        """Spent on digests, which no deadline should count."""
        self._digest = digest
        self._checked = checked
        self._lock = threading.RLock()
        self._stretch: _Stretch | None = None
        self._progress: dict[CheckedActor, _Progress] = defaultdict(_Progress)
        self._found: tuple[CheckedActor, str] | None = None

    def begin(self, actor: CheckedActor) -> None:
        with self._lock:
            self._progress[actor].history = actor.index
            self.resume(actor)
            self._open(actor, has_sql=False)

    def end(self, actor: CheckedActor) -> None:
        """Checks for unseen writes at the end of an actor, or of its call through a proxy."""
        with self._lock:
            self._close(actor)

    def mark(self, actor: CheckedActor) -> None:
        """Notes a marked step.

        With `db.step` or a proxy, the store says itself where its unseen work is divided.
        """
        with self._lock:
            progress = self._progress[actor]
            progress.marks_its_steps = True
            if self._is_open(actor):
                self._stretch = None

    def resume(self, actor: CheckedActor) -> None:
        with self._lock:
            if not self._is_open(actor):
                self._close(actor)

    def take(self, actor: CheckedActor, step: Step, send: Callable[[], Sending]) -> Sending:
        """Sends a step, with the checks on either side of it."""
        __tracebackhide__ = True
        progress = self._progress[actor]
        # What such a commit makes permanent may have been sent unseen, between marks.
        writes = step.may_write or (step.kind == "commit" and progress.marks_its_steps)

        def checked_send() -> Sending:
            __tracebackhide__ = True
            with self._lock:
                self.resume(actor)
                if writes:
                    self._close(actor)
                elif progress.sending == 1 and step.kind == "commit":
                    self._open(actor, has_sql=True)
            yield from send()

        with self._lock:
            progress.sending += 1
            if self._stretch and self._is_open(actor):
                self._stretch.has_sql = True
        try:
            yield from actor.send(step, checked_send)
        finally:
            with self._lock:
                progress.sending -= 1
                progress.commits += step.durable
                # What a query gave is not known yet, but follows from the commits before it.
                answer = step.result or (step.is_query and self._position(actor)[1])
                progress.history = hash((progress.history, step.text, answer))
                progress.latest = step.text
                self._after(actor, step)

    def check(self, name: Callable[[CheckedActor], str]) -> None:
        __tracebackhide__ = True
        if self._found:
            actor, latest = self._found
            near = f", near `{' '.join(latest.split())[:80]}`" if latest else ""
            raise StoreproofError(
                "unseen-write",
                f"{name(actor)} wrote in a way that Storeproof could not intercept{near}, so "
                "the search could not have found a fault there.",
                "Use a driver that Storeproof sees, or call `db.step(label)` before each statement "
                "on another driver or in a subprocess.",
            )

    def _after(self, actor: CheckedActor, step: Step) -> None:
        progress, connection = self._progress[actor], step.connection
        if progress.sending or actor.stopped or connection is None:
            return
        # Under autocommit, SQLite commits such a statement only once its rows are fetched.
        if not (connection.reports_busy and step.durable and "returning" in step.text.lower()):
            self._open(actor, has_sql=True)

    def _is_open(self, actor: CheckedActor) -> bool:
        return self._stretch is not None and self._stretch.actor is actor

    def _position(self, actor: CheckedActor) -> Position:
        others = (one.commits for other, one in self._progress.items() if other is not actor)
        return self._progress[actor].history, sum(others)

    def _open(self, actor: CheckedActor, has_sql: bool) -> None:
        position = self._position(actor)
        if self._is_open(actor):
            self._checked.positions.add(position)
        elif position not in self._checked.positions and actor.is_alone():
            if (digest := self._take_digest(actor)) is not None:
                self._checked.positions.add(position)
                self._stretch = _Stretch(actor, position, digest, has_sql)
            elif len(self._progress) == 1 and not has_sql:
                self._checked.is_blind = True

    def _close(self, running: CheckedActor) -> None:
        stretch, self._stretch = self._stretch, None
        if stretch is None or not stretch.has_sql:
            return
        digest = self._take_digest(running) if running.is_alone() else None
        if digest is None:
            self._checked.positions.discard(stretch.position)
        elif digest != stretch.digest:
            self._found = self._found or (stretch.actor, self._progress[stretch.actor].latest)

    def _take_digest(self, actor: CheckedActor) -> object | None:
        began = realtime.perf_counter()
        with actor.doing_own_work():
            digest = self._digest()
        self.seconds += realtime.perf_counter() - began
        return digest
