"""What an audit store promises, and the chain that it keeps."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Protocol

from storeproof.suites.kit.clock import to_micros
from storeproof.suites.kit.inputs import check_numbers, check_times, own_texts
from storeproof.suites.kit.names import check_names

SCHEMA = 1


@dataclass(frozen=True)
class Event:
    stream: str
    id: str
    seq: int
    """1 for a stream's first event, then one more each time."""
    at: datetime
    """The caller's, to the microsecond. It plays no part in the order."""
    data: Mapping[str, str]
    prev_hash: str | None
    """The hash of the event before, or None for the first."""
    hash: str
    schema: int = SCHEMA


Build = Callable[[Event | None], Event]


class AuditStore(Protocol):
    """Each call is atomic. A bad stream name is a ValueError."""

    def append(self, stream: str, build: Build) -> Event:
        """Locks the stream, calls `build(head)` exactly once, then stores and returns its event.

        Rivals wait, and none fails for being late. Whatever `build` raises escapes as the same
        object. An event that `check_event` refuses is a ValueError, with a different message for
        each rule. A sound event whose id is already in this stream is a Conflict.
        """

    def head(self, stream: str) -> Event | None:
        """The last event."""

    def read(self, stream: str, after: int = 0, limit: int | None = None) -> list[Event]:
        """The first `limit` events with `seq > after`, ascending; with no limit, all of them.

        `after < 0` or `limit < 1` is a ValueError.
        """


def hash_of(event: Event) -> str:
    """SHA-256 of the other fields as compact, key-sorted ASCII JSON, `at` in epoch microseconds."""
    fields = {
        "stream": event.stream,
        "id": event.id,
        "seq": event.seq,
        "at": to_micros(event.at),
        "data": dict(event.data),
        "prev_hash": event.prev_hash,
        "schema": event.schema,
    }
    text = json.dumps(fields, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode("ascii")).hexdigest()


def next_event(
    head: Event | None, *, stream: str, id: str, at: datetime, data: Mapping[str, str]
) -> Event:
    """The event that follows `head`. With its keywords bound, this is a `build`."""
    check_times(at=at)
    seq, prev_hash = _after(head)
    event = Event(stream, id, seq, at, own_texts("data", data), prev_hash, "")
    return replace(event, hash=hash_of(event))


def check_event(event: Event, stream: str, head: Event | None) -> Event:
    """A copy that is safe to keep, if the event may follow `head`. Otherwise, ValueError."""
    if not isinstance(event, Event):
        raise ValueError("build must return an Event")
    check_names(id=event.id)
    check_times(at=event.at)
    event = replace(event, at=event.at.astimezone(UTC), data=own_texts("data", event.data))
    seq, prev_hash = _after(head)
    # True and 1.0 equal 1, but hash differently from the 1 that a database would give back.
    if type(event.schema) is not int or event.schema != SCHEMA:
        raise ValueError(f"schema must be {SCHEMA}")
    if event.stream != stream:
        raise ValueError("the event is for another stream")
    if type(event.seq) is not int or event.seq != seq:
        raise ValueError("seq must be one more than that of the event before, starting at 1")
    if event.prev_hash != prev_hash:
        raise ValueError("prev_hash must be the hash of the event before, or None for the first")
    if event.hash != hash_of(event):
        raise ValueError("hash does not match the event's other fields")
    return event


def verify(events: Iterable[Event], after: Event | None = None) -> None:
    """ValueError unless these are one unbroken chain, from its start or from the event `after`."""
    ids = {after.id} if after else set()
    for event in events:
        try:
            check_event(event, (after or event).stream, after)
            if event.id in ids:
                raise ValueError("its id is repeated")
        except ValueError as error:
            raise ValueError(f"the chain breaks at seq {_after(after)[0]}: {error}") from None
        ids.add(event.id)
        after = event


def check_page(stream: str, after: int, limit: int | None) -> None:
    check_names(stream=stream)
    check_numbers(0, after=after)
    if limit is not None:
        check_numbers(1, limit=limit)


def _after(head: Event | None) -> tuple[int, str | None]:
    return (head.seq + 1, head.hash) if head else (1, None)
