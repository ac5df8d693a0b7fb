"""Runs the actors once, one step at a time, in a given order."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import URL

from storeproof import realtime
from storeproof.hazards.actors import NAMES, Actor, Attempt
from storeproof.hazards.blocked import Lookout, Wait, is_deadlock
from storeproof.hazards.loops import sharing_locks
from storeproof.hazards.orders import Turn
from storeproof.hazards.seats import Board, Seat
from storeproof.hazards.statements import verb_of
from storeproof.hazards.steps import Player, following_threads, known_player
from storeproof.hazards.timeline import Event
from storeproof.hazards.troupe import Troupe
from storeproof.hazards.unseen import Checked, UnseenWrites
from storeproof.hazards.waits import Monitor, Site

FIRST_LOOK = 0.002
LAST_LOOK = 0.02


@dataclass(frozen=True, kw_only=True)
class Interleaved(Attempt):
    """An attempt, with its positions in the one order of events."""

    began: int
    committed: int | None
    """Its last commit that changed something, or else its last commit."""
    ended: int


class Scheduler:
    def __init__(self, count: int, site: Site, deadline: float, checked: Checked) -> None:
        __tracebackhide__ = True
        self.board = Board(Monitor(site))
        self.unseen = UnseenWrites(site.digest, checked) if site.engine else None
        self.seats = [Seat(index, self.board, self.unseen) for index in range(count)]
        self.board.seats = self.seats
        self.turns: list[Turn] = []
        self.guessed = False
        self.strayed = False
        """Whether a thread of no actor's took a step."""
        self._site = site
        self._troupe = Troupe(self.seats, self.board.monitor, deadline)
        self._lookout = Lookout(self.board.monitor, self.seats, self._troupe.threads)
        self._has_waited = False

    def run(
        self, actors: Sequence[Actor], handles: Sequence[object], order: Sequence[int]
    ) -> list[Interleaved]:
        """Follows `order` for as long as it can be followed, and then preempts nobody."""
        __tracebackhide__ = True
        planned = list(order)
        try:
            with following_threads(self._note_stray), sharing_locks(_note_await):
                while parked := self._settle():
                    costs = self._costs(parked)
                    if not planned or planned[0] not in costs:
                        planned = [min(costs, key=costs.__getitem__)]
                    index = planned.pop(0)
                    self._give_turn(index, costs, actors[index], handles[index])
                self._troupe.join()
        except BaseException:
            self._give_up()
            raise
        finally:
            self.board.monitor.close()
        for seat in self.seats:
            seat.retired = True
        return [
            Interleaved(
                s.outcome.value,
                s.outcome.error,
                began=s.began,
                committed=s.committed,
                ended=s.ended,
            )
            for s in self.seats
        ]

    def _note_stray(self, url: URL | None) -> None:
        self.strayed |= url is None or self._site.owns(url)

    def _give_up(self) -> None:
        with self.board.changed:
            told = len(self.board.events)
            for seat in self.seats:
                seat.stopped = True
            self.board.touch()
        self._troupe.stop()
        del self.board.events[told:]

    def _costs(self, parked: list[Seat]) -> dict[int, int]:
        last = self.seats[self.turns[-1].chosen] if self.turns else None
        if last not in parked or last is None:
            return {seat.index: 0 for seat in parked}
        if last.is_spinning:
            # A retry loop may never end unless another actor moves, so the turn passes round.
            last = min(parked, key=lambda s: (s.index <= self.turns[-1].chosen, s.index))
        return {seat.index: int(seat is not last) for seat in parked}

    def _give_turn(self, index: int, costs: dict[int, int], actor: Actor, handle: object) -> None:
        seat = self.seats[index]
        with self.board.changed:
            if self.turns and self.turns[-1].chosen != index:
                seat.forget_repeats()
            shape = tuple((other, _shape(self.seats[other])) for other in costs)
            self.turns.append(Turn(costs, index, shape, self._has_waited))
            self._release(seat)
            if seat.began < 0:
                seat.began = self.board.log(Event(index, "begins"))
                self._troupe.start(seat, partial(seat.act, actor, handle))

    def _release(self, seat: Seat) -> None:
        seat.state, seat.is_resuming = "running", seat.began >= 0
        self.board.touch()

    def _settle(self) -> list[Seat]:
        """Waits until nobody is running, and gives those who can go next: none at the end."""
        __tracebackhide__ = True
        board = self.board
        retried: set[Seat] = set()
        while True:
            version, waits = self._await_stillness()
            with board.changed:
                if version != board.version:
                    continue
                for seat in self.seats:
                    if seat in waits:
                        seat.begin_wait(self._describe(waits[seat]))
                        self.guessed |= waits[seat].guessed
                self._has_waited |= bool(waits)
                busy = self._in("busy")
                if woken := self._in("woken"):
                    retried.clear()
                    self._release(woken[0])
                elif untried := [seat for seat in busy if seat not in retried]:
                    retried.add(untried[0])
                    self._release(untried[0])
                elif (parked := self._in("parked")) and not is_deadlock(waits):
                    return parked
                elif not waits and not busy:
                    return []
                elif busy and not any(wait.guessed for wait in waits.values()):
                    victim = min(busy, key=lambda seat: seat.flying[0].kind == "commit")
                    victim.may_wait = True
                    self._release(victim)
                else:
                    # All are waiting: it is for the server to pick its deadlock victim.
                    board.changed.wait(LAST_LOOK)
                    retried.clear()

    def _await_stillness(self) -> tuple[int, dict[Player, Wait]]:
        """Gives the waits, and the version of the board for which they hold."""
        __tracebackhide__ = True
        board, seen, pause = self.board, -1, FIRST_LOOK
        while True:
            self._troupe.check_deadline()
            with board.changed:
                if seen == board.version:
                    board.changed.wait(pause)
                else:
                    self._wait_until_all_wait(pause)
                running: dict[Player, bool] = {s: s.waiting for s in self._in("running")}
                resuming = any(s.is_resuming or s.is_doing_our_work for s in self.seats)
                moved, seen = seen != board.version, board.version
            if not running:
                return seen, {}
            if moved:
                self._lookout.restart()
            pause = FIRST_LOOK if moved else min(pause * 1.5, LAST_LOOK)
            if not resuming and (waits := self._lookout.waits(running)) is not None:
                return seen, waits

    def _wait_until_all_wait(self, seconds: float) -> None:
        """`Condition.wait_for` would count the seconds on a clock that a test can freeze."""
        end = realtime.perf_counter() + seconds
        while not all(seat.waiting for seat in self._in("running")):
            if not self.board.changed.wait(max(0, end - realtime.perf_counter())):
                return

    def _in(self, state: str) -> list[Seat]:
        return [seat for seat in self.seats if seat.state == state]

    def _describe(self, wait: Wait) -> str:
        holders = " and ".join(NAMES[seat.index] for seat in self.seats if seat in wait.holders)
        if wait.guessed:
            return f"seems to wait{wait.where and f' at {wait.where}'} (a guess from time)"
        if wait.where:
            return f"waits for a Python lock at {wait.where}"
        return f"waits for {holders or 'a lock'}"


def _note_await(primitive: object, future: asyncio.Future[Any]) -> bool:
    player = known_player()
    # An event says nothing of other actors: psycopg awaits one while it connects.
    if player and isinstance(primitive, asyncio.Lock | asyncio.Semaphore):
        player.awaited = future
    return player is not None


def _shape(seat: Seat) -> str:
    """Not the whole text, which may hold a name or a value that is new in each round."""
    if seat.next is None:
        return "begin"
    return verb_of(seat.next.text) if seat.next.link else seat.next.kind
