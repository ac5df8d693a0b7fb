"""Random histories, against a model that shares no code with any store."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from storeproof import clause
from storeproof.suites.kit.clauses.histories import Walks, outcome
from storeproof.suites.kit.clock import MINUTE, TICK, Clock
from storeproof.suites.kit.errors import Conflict, NotFound, WrongState
from storeproof.suites.outbox.clauses.scenes import AMPLE, by_id, claimed
from storeproof.suites.outbox.contract import Entry, Outbox, Status

MOVES = {
    ("mark_ready", Status.STAGED): Status.PENDING,
    ("mark_sent", Status.SENDING): Status.SENT,
    ("retry", Status.SENDING): Status.RETRYABLE,
    ("give up", Status.SENDING): Status.DEAD,
    ("give up", Status.STAGED): Status.DEAD,
}


@dataclass(frozen=True)
class Step:
    wait: timedelta
    call: str
    age: int
    """Which entry: 0 is the newest that is not finished, and -1 one that does not exist."""
    behind: int
    """How far the attempt is behind the entry's. In an add: 0 is new, 1 repeats an id, -1 a key."""
    ready: bool
    limit: int
    ttl: timedelta


WALKS = Walks(
    Step,
    {
        "wait": [timedelta(0), timedelta(0), TICK, MINUTE - TICK, MINUTE],
        "call": [*["add", "claim", "retry"] * 3, "claim", "mark_ready", "mark_sent", "give up"],
        "age": [0, 0, 0, 1, 1, 2, -1],
        "behind": [0, 0, 0, 0, 0, 1, -1],
        "ready": [True, True, False],
        "limit": [1, 2, AMPLE],
        "ttl": [MINUTE, MINUTE, TICK, 2 * MINUTE],
    },
    histories=4,
)


class Model:
    @clause("OUTBOX-13")
    def test_histories_match_the_model(
        self, fresh_store: Callable[..., Outbox], clock: Clock
    ) -> None:
        WALKS.play(lambda steps: play(steps, fresh_store(clock=clock), clock))


def play(steps: Iterator[Step], store: Outbox, clock: Clock) -> None:
    entries: dict[str, Entry] = {}
    for number, step in enumerate(steps):
        clock.advance(step.wait)
        now, newest = clock(), list(entries.values())[::-1]
        # Entries that are sent or dead go last, so that most steps are spent on the others.
        newest.sort(key=lambda entry: entry.status in (Status.SENT, Status.DEAD))
        target = newest[step.age % len(newest)] if newest and step.age >= 0 else None

        if step.call == "claim":
            ready = [one for one in newest if one.status in (Status.PENDING, Status.RETRYABLE)]
            eligible = by_id(ready + lapsed(newest, now))
            taken = by_id(store.claim(f"worker {number}", step.limit, step.ttl))
            ids = [entry.id for entry in taken]
            chosen = [
                claimed(one, f"worker {number}", now, step.ttl) for one in eligible if one.id in ids
            ]
            assert (taken, len(taken)) == (chosen, min(step.limit, len(eligible)))
            entries.update((entry.id, entry) for entry in chosen)
        else:
            plan = adding if step.call == "add" else moving
            call, expected = plan(store, step, str(number), target, now)
            assert outcome(call, NotFound, Conflict, WrongState) == expected
            if isinstance(expected, Entry):
                entries[expected.id] = expected

        assert [store.get(id) for id in entries] == list(entries.values())
        assert by_id(store.lapsed(AMPLE)) == by_id(lapsed(list(entries.values()), now))

    assert [store.find(entry.event_key) for entry in entries.values()] == list(entries.values())
    listed = [entry for status in Status for entry in store.in_status(status, AMPLE)]
    assert by_id(listed) == by_id(entries.values())


Plan = tuple[Callable[[], Entry], object]
"""A call, and the entry or the error that it must give."""


def adding(store: Outbox, step: Step, name: str, target: Entry | None, now: datetime) -> Plan:
    id = target.id if target and step.behind == 1 else f"id {name}"
    key = target.event_key if target and step.behind == -1 else f"key {name}"
    new = Entry(id, key, name.encode(), now, Status.PENDING if step.ready else Status.STAGED)
    expected = Conflict if target and step.behind else new
    return partial(store.add, id, key, new.payload, step.ready), expected


def moving(store: Outbox, step: Step, name: str, target: Entry | None, now: datetime) -> Plan:
    id, attempt = (target.id, max(target.attempt - step.behind, 0)) if target else ("unknown", 0)
    call = {
        "mark_ready": partial(store.mark_ready, id),
        "mark_sent": partial(store.mark_sent, id, attempt),
        "retry": partial(store.fail, id, attempt, name),
        "give up": partial(store.fail, id, attempt, name, retry=False),
    }[step.call]
    if target is None:
        return call, NotFound
    if step.call != "mark_ready" and attempt != target.attempt:
        return call, Conflict
    match MOVES.get((step.call, target.status)):
        case None:
            return call, WrongState
        case Status.PENDING:
            return call, replace(target, status=Status.PENDING)
        case Status.SENT:
            return call, replace(target, status=Status.SENT, sent_at=now)
        case failed:
            return call, replace(target, status=failed, error=name)


def lapsed(entries: list[Entry], now: datetime) -> list[Entry]:
    sending = [entry for entry in entries if entry.status == Status.SENDING]
    return [one for one in sending if one.claim_expires_at and now >= one.claim_expires_at]
