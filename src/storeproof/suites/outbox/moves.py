"""The outbox's rules, which the shipped stores share. A store adds only how entries are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

from storeproof.suites.kit.clock import Now
from storeproof.suites.kit.errors import Conflict, NotFound, WrongState
from storeproof.suites.kit.inputs import check_numbers, own_bytes, own_text
from storeproof.suites.kit.names import check_names
from storeproof.suites.leases.contract import check_ttl
from storeproof.suites.outbox.contract import CLAIM_TTL, Entry, Status

ID_TAKEN = "an entry has this id"
EVENT_KEY_TAKEN = "an entry has this event key"
READY = (Status.PENDING, Status.RETRYABLE)

Move = Callable[[Entry | None], Entry]
Claim = Callable[[Entry, datetime], Entry]


class Moves(ABC):
    def __init__(self, clock: Now) -> None:
        self._clock = clock

    def add(self, id: str, event_key: str, payload: bytes, ready: bool = False) -> Entry:
        check_names(id=id, event_key=event_key)
        status = Status.PENDING if ready else Status.STAGED
        entry = Entry(id, event_key, own_bytes("payload", payload), self._clock(), status)
        self._insert(entry)
        return entry

    def mark_ready(self, id: str) -> Entry:
        check_names(id=id)

        def ready(entry: Entry | None) -> Entry:
            staged = _require(entry, entry.attempt if entry else 0, Status.STAGED)
            return replace(staged, status=Status.PENDING)

        return self._move(id, ready)

    def claim(self, by: str, limit: int, ttl: timedelta = CLAIM_TTL) -> list[Entry]:
        check_names(by=by)
        check_numbers(1, limit=limit)
        check_ttl(ttl)

        def claimed(entry: Entry, now: datetime) -> Entry:
            entry = replace(entry, status=Status.SENDING, attempt=entry.attempt + 1, error=None)
            return replace(entry, claimed_by=by, claimed_at=now, claim_expires_at=now + ttl)

        return self._claim(limit, claimed)

    def mark_sent(self, id: str, attempt: int) -> Entry:
        check_names(id=id)

        def sent(entry: Entry | None) -> Entry:
            sending = _require(entry, attempt, Status.SENDING)
            return replace(sending, status=Status.SENT, sent_at=self._clock())

        return self._move(id, sent)

    def fail(self, id: str, attempt: int, error: str, retry: bool = True) -> Entry:
        check_names(id=id)
        error = own_text("error", error)
        allowed = [Status.SENDING] if retry else [Status.SENDING, Status.STAGED]

        def failed(entry: Entry | None) -> Entry:
            status = Status.RETRYABLE if retry else Status.DEAD
            return replace(_require(entry, attempt, *allowed), status=status, error=error)

        return self._move(id, failed)

    @abstractmethod
    def _insert(self, entry: Entry) -> None:
        """Conflict, with ID_TAKEN or EVENT_KEY_TAKEN, if either is in use."""

    @abstractmethod
    def _move(self, id: str, move: Move) -> Entry:
        """Atomically replaces the entry with what `move` makes of it."""

    @abstractmethod
    def _claim(self, limit: int, claim: Claim) -> list[Entry]:
        """The same for up to `limit` eligible entries."""


def _require(entry: Entry | None, attempt: int, *allowed: Status) -> Entry:
    if entry is None:
        raise NotFound
    if attempt != entry.attempt:
        raise Conflict("that is not the entry's current attempt")
    if entry.status not in allowed:
        raise WrongState
    return entry
