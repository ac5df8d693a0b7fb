"""The reference outbox."""

import threading
from collections.abc import Callable
from datetime import datetime

from storeproof.suites.kit.clock import Now, utc_now
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.kit.inputs import check_numbers
from storeproof.suites.kit.names import check_names
from storeproof.suites.outbox.contract import Entry, Status
from storeproof.suites.outbox.moves import EVENT_KEY_TAKEN, ID_TAKEN, READY, Claim, Move, Moves


class MemoryOutbox(Moves):
    def __init__(self, clock: Now = utc_now) -> None:
        super().__init__(clock)
        self._entries: dict[str, Entry] = {}
        self._ids: dict[str, str] = {}
        """By event key."""
        self._lock = threading.RLock()

    def get(self, id: str) -> Entry | None:
        check_names(id=id)
        with self._lock:
            return self._entries.get(id)

    def find(self, event_key: str) -> Entry | None:
        check_names(event_key=event_key)
        with self._lock:
            return self._entries[self._ids[event_key]] if event_key in self._ids else None

    def in_status(self, status: Status, limit: int) -> list[Entry]:
        status = Status(status)
        return self._where(lambda entry: entry.status == status, limit)

    def lapsed(self, limit: int) -> list[Entry]:
        now = self._clock()
        return self._where(lambda entry: _is_lapsed(entry, now), limit)

    def _where(self, matches: Callable[[Entry], bool], limit: int) -> list[Entry]:
        check_numbers(1, limit=limit)
        with self._lock:
            return [entry for entry in self._entries.values() if matches(entry)][:limit]

    def _insert(self, entry: Entry) -> None:
        with self._lock:
            if entry.id in self._entries:
                raise Conflict(ID_TAKEN)
            if entry.event_key in self._ids:
                raise Conflict(EVENT_KEY_TAKEN)
            self._entries[entry.id] = entry
            self._ids[entry.event_key] = entry.id

    def _move(self, id: str, move: Move) -> Entry:
        with self._lock:
            moved = self._entries[id] = move(self._entries.get(id))
            return moved

    def _claim(self, limit: int, claim: Claim) -> list[Entry]:
        with self._lock:
            now = self._clock()
            eligible = self._where(lambda one: one.status in READY or _is_lapsed(one, now), limit)
            claimed = [claim(entry, now) for entry in eligible]
            self._entries.update((entry.id, entry) for entry in claimed)
            return claimed


def _is_lapsed(entry: Entry, now: datetime) -> bool:
    deadline = entry.claim_expires_at
    return entry.status == Status.SENDING and deadline is not None and now >= deadline
