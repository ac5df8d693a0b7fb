"""The threads of one round's actors: starts them, and leaves none behind."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context

from storeproof import realtime
from storeproof.hazards import tap
from storeproof.hazards.actors import NAMES, Stopped
from storeproof.hazards.loops import GRACE
from storeproof.hazards.steps import PLAYER, Player
from storeproof.hazards.stuck import whereabouts
from storeproof.hazards.waits import Monitor
from storeproof.problems import StoreproofError

DEADLINE = 30.0


class Troupe:
    def __init__(self, players: Sequence[Player], monitor: Monitor, deadline: float) -> None:
        __tracebackhide__ = True
        if not isinstance(deadline, int | float) or not 0 < deadline <= threading.TIMEOUT_MAX:
            cause = f"The deadline is {deadline!r}."
            raise StoreproofError("bad-hazard", cause, "Give a number of seconds above 0.")
        tap.install()
        self.threads: dict[Player, threading.Thread] = {}
        self._players = players
        self._monitor = monitor
        self._deadline = deadline
        self._began = realtime.perf_counter()

    @property
    def _end(self) -> float:
        unseen = self._players[0].unseen
        return self._began + self._deadline + (unseen.seconds if unseen else 0)

    def start(self, player: Player, act: Callable[[], None]) -> None:
        context = copy_context()
        context.run(PLAYER.set, player)
        thread = threading.Thread(
            target=context.run, args=[_unless_stopped, act], name="storeproof-actor", daemon=True
        )
        thread.start()
        self.threads[player] = thread

    def check_deadline(self) -> None:
        __tracebackhide__ = True
        if realtime.perf_counter() < self._end:
            return
        doing = [
            f"actor {_name(self._players.index(player))} was {_doing(player, thread)}"
            for player, thread in self.threads.items()
            if thread.is_alive()
        ]
        raise StoreproofError(
            "deadline",
            f"After {self._deadline:g} seconds, {' and '.join(doing) or 'time was up'}.",
            "Look for a lock that is never released, such as a transaction that the test left "
            "open, or a loop that never ends. If the work is only slow, raise `deadline=`.",
        )

    def join(self) -> None:
        __tracebackhide__ = True
        for thread in self.threads.values():
            while thread.is_alive():
                self.check_deadline()
                thread.join(max(0, self._end - realtime.perf_counter()))

    def stop(self) -> None:
        """Ends whatever still runs. Only a wait inside C, as for a Python lock, outlasts this."""
        for player in self._players:
            player.stopped = True
        began = realtime.perf_counter()
        interrupted = False
        while (alive := self._alive()) and (spent := realtime.perf_counter() - began) < GRACE:
            for step in [step for player in alive for step in list(player.flying)]:
                if step.link and step.kind != "rollback":
                    self._monitor.cancel(step.link)
            if spent > GRACE / 3 and not interrupted:
                interrupted = True
                for player in alive:
                    _interrupt(self.threads[player])
            self.threads[alive[0]].join(0.05)
        for player in self._players:
            sever(player)

    def _alive(self) -> list[Player]:
        return [player for player, thread in self.threads.items() if thread.is_alive()]


def sever(player: Player) -> None:
    """Ends the connections that an actor still has. A driver may not survive that in mid-call."""
    busy = [step.link for step in player.flying]
    links = [link for link in player.links.values() if link not in busy]

    def close_all() -> None:
        for link in links:
            link.sever()

    if links:
        # The caller's thread may be running an event loop, which an async driver cannot share.
        closer = threading.Thread(target=close_all, daemon=True)
        closer.start()
        closer.join(GRACE * len(links))


def _unless_stopped(act: Callable[[], None]) -> None:
    try:
        act()
    except Stopped:
        return


def _interrupt(thread: threading.Thread) -> None:
    if thread.ident is not None:
        ident = ctypes.c_ulong(thread.ident)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(Stopped))


def _name(index: int) -> str:
    return NAMES[index] if index < len(NAMES) else str(index + 1)


def _doing(player: Player, thread: threading.Thread) -> str:
    for step in list(player.flying):
        return f"waiting for the answer to `{' '.join(step.text.split())}`"
    return f"at {whereabouts(thread)}"
