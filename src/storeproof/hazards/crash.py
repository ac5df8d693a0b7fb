"""Kills an actor at each point where its process could die."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import URL

from storeproof.hazards.actors import (
    Actor,
    Attempt,
    broken,
    check_actors,
    is_slip,
    raise_verdicts,
)
from storeproof.hazards.points import PointSearch
from storeproof.hazards.rounds import Round, no_steps
from storeproof.hazards.statements import verb_of
from storeproof.hazards.steps import Player, Step, following_threads
from storeproof.hazards.timeline import Event
from storeproof.hazards.troupe import DEADLINE, Troupe, sever
from storeproof.hazards.unseen import UnseenWrites
from storeproof.hazards.waits import Monitor


@dataclass(frozen=True)
class Crashed:
    point: str
    """Where the actor died, such as "before COMMIT"."""
    committed: bool
    """Whether it had committed a change by then."""


class Crash:
    def __init__(self, round: Round) -> None:
        self._round = round

    def __call__(self, actor: Actor, *, deadline: float = DEADLINE) -> Crashed:
        """Kills the actor at one point. The test runs again for each of the others."""
        __tracebackhide__ = True
        with self._round.keeping_errors():
            check_actors("crash", [actor], fewest=1)
            search = self._round.search("crash", lambda replay: PointSearch("crash", replay))
            search.begin()
            site = self._round.site
            victim = _Victim(search, Monitor(site))
            if site.engine and search.target is None:
                victim.unseen = UnseenWrites(site.digest, search.checked)
            outcome = self._play(victim, actor, deadline)
            if not victim.stopped:
                _judge(outcome, search)
            if victim.unseen:
                victim.unseen.check(lambda _: "The actor")
            if search.end():
                return Crashed(victim.point, victim.committed)
            if not victim.stopped and not search.met[-1].startswith("after"):
                # Nothing follows the last step to strike at, so this whole run stands for that.
                search.tried += 1
                return Crashed("at the end", victim.committed or not victim.links)
        self._round.is_rehearsal = True
        self._round.end_early()

    def _play(self, victim: "_Victim", actor: Actor, deadline: float) -> Attempt:
        __tracebackhide__ = True
        [handle] = self._round.handles(1)
        outcomes: list[Attempt] = []

        def claim(url: URL | None) -> Player | None:
            """A process takes all its threads with it."""
            return victim if url is None or self._round.site.owns(url) else None

        troupe = Troupe([victim], victim.monitor, deadline)
        try:
            with following_threads(claim):
                troupe.start(victim, lambda: outcomes.append(victim.perform(actor, handle)))
                troupe.join()
        except BaseException:
            troupe.stop()
            raise
        finally:
            victim.monitor.close()
        if victim.stopped:
            sever(victim)
        victim.retired = not victim.stopped
        return outcomes[0]


def _judge(outcome: Attempt, search: PointSearch) -> None:
    """An actor that fails by itself does too little to show anything."""
    __tracebackhide__ = True
    search.events.append(Event(0, ending=outcome))
    raise_verdicts([outcome])
    if outcome.error is not None:
        if is_slip(outcome.error):
            raise broken("The actor failed with no crash", outcome.error)
        raise outcome.error
    if not search.met:
        raise no_steps("The actor")


class _Victim(Player):
    def __init__(self, search: PointSearch, monitor: Monitor) -> None:
        super().__init__()
        self.monitor = monitor
        self.point = ""
        self.committed = False
        self._search = search
        self._lock = threading.Lock()

    def reach(self, step: Step) -> None:
        __tracebackhide__ = True
        if step.kind != "rollback" and (self.stopped or _has_sides(step) or not step.private):
            self._pass("at" if step.kind == "mark" else "before", step)
        if not self.stopped:
            self._search.events.append(Event(0, step=step, answer=step))

    def leave(self, step: Step) -> None:
        __tracebackhide__ = True
        self._pass("after", step)

    def send(self, step: Step, run: Callable[[], None]) -> None:
        __tracebackhide__ = True
        assert step.link is not None
        self.monitor.identify(step.link)
        has_sides = _has_sides(step)
        super().send(step, run)
        self.committed |= step.durable
        if has_sides or step.durable:
            self._pass("after", step)

    def _pass(self, side: str, step: Step) -> None:
        __tracebackhide__ = True
        with self._lock:
            shape = f"{side} {verb_of(step.text) if step.link else step.kind}"
            if not self.stopped and self._search.strikes(shape):
                self.stopped, self.point = True, f"{side} {' '.join(step.text.split())}"
                note = f"{side} {step.text}" if side != "after" else "before the answer arrives"
                self._search.events.append(Event(0, f"CRASH {note}"))
        if self.stopped:
            self.refuse(step)


def _has_sides(step: Step) -> bool:
    return step.kind == "commit" and step.link is not None and step.link.open
