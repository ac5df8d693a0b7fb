"""What an outbox promises."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Protocol

CLAIM_TTL = timedelta(minutes=5)


class Status(StrEnum):
    STAGED = "staged"
    PENDING = "pending"
    SENDING = "sending"
    RETRYABLE = "retryable"
    SENT = "sent"
    DEAD = "dead"


@dataclass(frozen=True)
class Entry:
    """A sending entry is *lapsed* when `now >= claim_expires_at`."""

    id: str
    event_key: str
    payload: bytes
    created_at: datetime
    status: Status
    attempt: int = 0
    claimed_by: str | None = None
    claimed_at: datetime | None = None
    claim_expires_at: datetime | None = None
    sent_at: datetime | None = None
    error: str | None = None


class Outbox(Protocol):
    """Each call is atomic, returns what a read then shows, and changes only the fields it names.

    A bad id, event key or claimant, `limit < 1` or a `ttl` that is not positive is a ValueError.
    After that, a move checks in this order: NotFound for an unknown id, Conflict if `attempt` is
    not the entry's, WrongState for a status that it does not list.
    """

    def add(self, id: str, event_key: str, payload: bytes, ready: bool = False) -> Entry:
        """A staged entry, or a pending one if `ready`, created now, at attempt 0.

        Conflict if any entry has the id or the event key, with one fixed message for each.
        """

    def mark_ready(self, id: str) -> Entry:
        """From staged to pending."""

    def claim(self, by: str, limit: int, ttl: timedelta = CLAIM_TTL) -> list[Entry]:
        """Moves any `min(limit, eligible)` of the pending, retryable and lapsed entries to sending.

        Adds 1 to `attempt`, sets the claim's fields to `by`, `now` and `now + ttl`, and sets
        `error` to None. The result may be short, even empty, only while other calls are in
        progress, as with `SKIP LOCKED`. A later claim then gets what it passed over.
        """

    def mark_sent(self, id: str, attempt: int) -> Entry:
        """From sending, lapsed or not, to sent. Sets `sent_at` to now."""

    def fail(self, id: str, attempt: int, error: str, retry: bool = True) -> Entry:
        """From sending, lapsed or not, to retryable. Sets `error`, which is free text.

        With `retry=False`, from sending or staged (whose attempt is 0) to dead.
        """

    def get(self, id: str) -> Entry | None:
        """The entry with this id."""

    def find(self, event_key: str) -> Entry | None:
        """The entry with this event key."""

    def in_status(self, status: Status, limit: int) -> list[Entry]:
        """Any `limit` entries with this status, or all if fewer. A lapsed one is still sending."""

    def lapsed(self, limit: int) -> list[Entry]:
        """Any `limit` lapsed entries, or all if fewer."""
