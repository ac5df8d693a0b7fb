"""Notices an actor that changes the database between its steps, as a bare driver does.

A search cannot switch or crash inside such work, so it must not pass. Only one actor runs at a
time. A digest is therefore taken when one starts a stretch with no step that writes, and again
when that stretch ends. Digests are slow, so a stretch is checked only the first time that an actor
gets there by the same steps and answers, and after as many commits of others.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from storeproof import realtime
from storeproof.hazards.connections import TrackedConnection
from storeproof.problems import StoreproofError

if TYPE_CHECKING:
    from storeproof.hazards.steps import RunningActor, Step

Position = tuple[int, int]
"""A hash of an actor's steps so far, and the number of commits by other actors."""


@dataclass
class Checked:
    """What the rounds of one search have looked at."""

    positions: set[Position] = field(default_factory=set)
    is_blind: bool = False
    """Whether the database gave no digest even before the first step."""


@dataclass
class _Stretch:
    actor: RunningActor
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
    rows_written: dict[TrackedConnection, int] = field(default_factory=dict)


class UnseenWrites:
    """The checks of one round."""

    def __init__(self, digest: Callable[[], object | None], checked: Checked) -> None:
        self.seconds = 0.0
        """Spent on digests, which no deadline should count."""
        self._digest = digest
        self._checked = checked
        self._lock = threading.RLock()
        self._stretch: _Stretch | None = None
        self._progress: dict[RunningActor, _Progress] = defaultdict(_Progress)
        self._found: tuple[RunningActor, str] | None = None

    def begin(self, actor: RunningActor) -> None:
        with self._lock:
            self._progress[actor].history = actor.index
            self.resume(actor)
            self._open(actor, has_sql=False)

    def end(self, actor: RunningActor) -> None:
        """For the end of an actor, or of its call through a proxy."""
        with self._lock:
            self._close(actor)

    def mark(self, actor: RunningActor) -> None:
        """With `db.step` or a proxy, the store says itself where its unseen work is divided."""
        with self._lock:
            progress = self._progress[actor]
            progress.marks_its_steps = True
            progress.rows_written.clear()
            if self._is_open(actor):
                self._stretch = None

    def resume(self, actor: RunningActor) -> None:
        with self._lock:
            if not self._is_open(actor):
                self._close(actor)

    def take(self, actor: RunningActor, step: Step, run: Callable[[], None]) -> None:
        """Sends a step, with the checks on either side of it."""
        __tracebackhide__ = True
        progress = self._progress[actor]
        # What such a commit makes lasting was sent on a bare cursor, perhaps between marks.
        writes = step.may_write or (step.kind == "commit" and progress.marks_its_steps)

        def checked_run() -> None:
            __tracebackhide__ = True
            with self._lock:
                self.resume(actor)
                if writes:
                    self._close(actor)
                elif progress.sending == 1 and step.kind == "commit":
                    self._open(actor, has_sql=True)
            run()

        with self._lock:
            progress.sending += 1
            if self._stretch and self._is_open(actor):
                self._stretch.has_sql = True
            self._compare_rows_written(actor, step)
        try:
            actor.send(step, checked_run)
        finally:
            with self._lock:
                progress.sending -= 1
                progress.commits += step.durable
                # What a query gave is not known yet, but follows from the commits before it.
                answer = step.result or (step.is_query and self._position(actor)[1])
                progress.history = hash((progress.history, step.text, answer))
                progress.latest = step.text
                self._after(actor, step)

    def check(self, name: Callable[[RunningActor], str]) -> None:
        __tracebackhide__ = True
        if self._found:
            actor, latest = self._found
            near = f", near `{' '.join(latest.split())[:80]}`" if latest else ""
            raise StoreproofError(
                "unseen-write",
                f"{name(actor)} changed the database by something that is no step{near}, so "
                "the search could not have found a fault there.",
                "Send it through SQLAlchemy, or call `db.step(label)` before each statement on a "
                "bare driver, a raw cursor or in a subprocess.",
            )

    def _after(self, actor: RunningActor, step: Step) -> None:
        progress, tracked = self._progress[actor], step.tracked
        if progress.sending or actor.stopped or tracked is None:
            return
        if step.is_query and self._position(actor) not in self._checked.positions:
            if (count := tracked.rows_written()) is not None:
                progress.rows_written[tracked] = count
        # Under autocommit, SQLite commits such a statement only once its rows are fetched.
        if not (tracked.family == "sqlite" and step.durable and "returning" in step.text.lower()):
            self._open(actor, has_sql=True)

    def _compare_rows_written(self, actor: RunningActor, step: Step) -> None:
        """No digest shows a raw cursor's write inside a transaction that also has seen ones."""
        progress = self._progress[actor]
        if step.tracked and (before := progress.rows_written.pop(step.tracked, None)) is not None:
            if (step.tracked.rows_written() or 0) > before:
                self._found = self._found or (actor, progress.latest)

    def _is_open(self, actor: RunningActor) -> bool:
        return self._stretch is not None and self._stretch.actor is actor

    def _position(self, actor: RunningActor) -> Position:
        others = (one.commits for other, one in self._progress.items() if other is not actor)
        return self._progress[actor].history, sum(others)

    def _open(self, actor: RunningActor, has_sql: bool) -> None:
        position = self._position(actor)
        if self._is_open(actor):
            self._checked.positions.add(position)
        elif position not in self._checked.positions and actor.is_alone():
            if (digest := self._take_digest(actor)) is not None:
                self._checked.positions.add(position)
                self._stretch = _Stretch(actor, position, digest, has_sql)
            elif len(self._progress) == 1 and not has_sql:
                self._checked.is_blind = True

    def _close(self, running: RunningActor) -> None:
        stretch, self._stretch = self._stretch, None
        if stretch is None or not stretch.has_sql:
            return
        digest = self._take_digest(running) if running.is_alone() else None
        if digest is None:
            self._checked.positions.discard(stretch.position)
        elif digest != stretch.digest:
            self._found = self._found or (stretch.actor, self._progress[stretch.actor].latest)

    def _take_digest(self, actor: RunningActor) -> object | None:
        began = realtime.perf_counter()
        with actor.doing_own_work():
            digest = self._digest()
        self.seconds += realtime.perf_counter() - began
        return digest
