"""Decides whether the actors that are still running are all waiting for others."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from storeproof import realtime
from storeproof.hazards.steps import Player, has_threads
from storeproof.hazards.stuck import Sighting, sight, whereabouts
from storeproof.hazards.waits import Monitor, Waits

PATIENCE = 1.0
"""How long silence lasts before it is taken for a wait, where there is nobody to ask."""
SECOND_LOOK = 0.1
"""The same, for an actor that was already waiting before the latest step."""
LONG_PATIENCE = 5.0
"""The same, for an actor that looks slow: it computes, connects, or takes one long sleep."""
MOMENT = 0.001
"""Most silences are shorter, and a look at a thread slows it down."""
LOOKS = 3


@dataclass(frozen=True)
class Wait:
    holders: frozenset[Player] = frozenset()
    where: str = ""
    guessed: bool = False


@dataclass
class Lookout:
    monitor: Monitor
    players: Sequence[Player]
    threads: Mapping[Player, threading.Thread]
    _since: float = 0.0
    _seen: dict[Player, list[Sighting]] = field(default_factory=dict)

    def restart(self) -> None:
        """Something has moved, so what was seen before says nothing."""
        self._since = realtime.perf_counter()
        self._seen.clear()

    def waits(self, running: Mapping[Player, bool]) -> dict[Player, Wait] | None:
        """None unless all are waiting. `running` says of each whether it was waiting before."""
        asked = {
            player: [step.link.session if step.link else None for step in list(player.flying)]
            for player in running
        }
        sessions = {session for some in asked.values() for session in some if session is not None}
        answer = self.monitor.waits(sessions) if sessions else None
        found = {}
        for player, again in running.items():
            known = [session for session in asked[player] if session is not None]
            if not asked[player]:
                wait = self._in_python(player, again)
            elif answer is None or len(known) < len(asked[player]):
                wait = self._by_time(player, again)
            else:
                wait = self._on_server(known, answer)
            if wait is None:
                return None
            found[player] = wait
        return found

    def _on_server(self, sessions: list[int], answer: Waits) -> Wait | None:
        owners = {
            link.session: player for player in self.players for link in list(player.links.values())
        }
        holders: set[Player] = set()
        for session in sessions:
            if session not in answer:
                named = self._silence() > SECOND_LOOK and self.monitor.has_named_wait(session)
                return Wait(guessed=True) if named else None
            blockers = answer[session]
            # A wait for anyone else, such as autovacuum, ends by itself.
            if blockers is not None and not blockers & owners.keys():
                return None
            holders.update(owners[blocker] for blocker in blockers or () if blocker in owners)
        return Wait(frozenset(holders))

    def _in_python(self, player: Player, again: bool) -> Wait | None:
        if not again and self._silence() < MOMENT:
            return None
        thread = self.threads[player]
        looks = self._seen.setdefault(player, [])
        looks.append(latest := sight(thread))
        if player.awaited is not None and not player.awaited.done():
            return Wait(where="an `await`")
        still = looks[-LOOKS:].count(latest) == LOOKS
        on_lock = latest.doing == "lock" or (latest.doing == "signal" and not has_threads(player))
        if still and on_lock:
            return Wait(where=whereabouts(thread))
        # A loop that polls for a lock also sleeps, but keeps waking.
        recent = looks[len(looks) // 2 :]
        slow = all(look.doing == "work" for look in recent) or (
            latest.doing == "sleep" and recent.count(latest) == len(recent)
        )
        if self._silence() > (LONG_PATIENCE if slow else SECOND_LOOK if again else PATIENCE):
            return Wait(where=whereabouts(thread), guessed=True)
        return None

    def _by_time(self, player: Player, again: bool) -> Wait | None:
        # SQLite says itself when it is busy, so there silence is only slowness.
        if any(step.link and step.link.family == "sqlite" for step in list(player.flying)):
            return None
        return (
            Wait(guessed=True) if self._silence() > (SECOND_LOOK if again else PATIENCE) else None
        )

    def _silence(self) -> float:
        return realtime.perf_counter() - self._since


def is_deadlock(waits: Mapping[Player, Wait]) -> bool:
    try:
        TopologicalSorter({player: wait.holders for player, wait in waits.items()}).prepare()
    except CycleError:
        return True
    return False
