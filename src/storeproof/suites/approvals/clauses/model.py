"""Random histories, against a model that shares no code with any store."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from operator import methodcaller as call
from typing import cast

from storeproof import clause
from storeproof.suites.approvals.clauses.samples import (
    CLOSED,
    DIGEST,
    WRONG_DIGESTS,
    closed,
    creating,
    request,
    transitions,
)
from storeproof.suites.approvals.contract import Approval, ApprovalStore, Receipt, Status
from storeproof.suites.kit.clauses.assertions import expect, expect_stored
from storeproof.suites.kit.clauses.histories import DRIFTS, Walks, moved
from storeproof.suites.kit.clock import MINUTE, START, Clock
from storeproof.suites.kit.errors import BadToken, Conflict, NotFound, WrongState


@dataclass(frozen=True)
class Step:
    call: str
    """An operation, or "onward": whichever takes the newest record further, or starts the next."""
    age: int
    """Which request: 0 is the newest, and -1 the next, which is unknown until it is created."""
    drift: timedelta | None
    """Moves the clock on to this far from the request's deadline."""
    version_off: int
    digest: str
    by: str
    comment: str | None


WALKS = Walks(
    Step,
    {
        "call": [*CLOSED, "create", *["consume"] * 4, *["onward"] * 7],
        "age": [*[0] * 10, 1, -1],
        "drift": DRIFTS,
        "version_off": [*[0] * 8, -1, 1],
        "digest": [*[DIGEST] * 4, WRONG_DIGESTS[1]],
        "by": ["first", "first", "first", "second"],
        "comment": [None, "", "why"],
    },
    histories=12,
)


class Model:
    @clause("APPROVAL-10")
    def test_mixed_histories_match_the_model(
        self, fresh_store: Callable[..., ApprovalStore], clock: Clock
    ) -> None:
        WALKS.play(lambda steps: play(steps, fresh_store(clock=clock), clock))


def play(steps: Iterator[Step], store: ApprovalStore, clock: Clock) -> None:
    clock.now = START
    records: dict[str, Approval] = {}
    for step in steps:
        if step.call == "onward":
            step = replace(step, call=onward([*records.values()][-1:], clock.now))
        is_new = step.age == (0 if step.call == "create" else -1) or not records
        id = f"id {len(records) if is_new else (len(records) - 1 - step.age) % len(records)}"
        record = after = records.get(id)
        if record:
            clock.now = moved(clock.now, record.expires_at, step.drift)
        answer: object = NotFound

        if step.call == "create" or not records:
            new = replace(request(id), created_at=clock.now, expires_at=clock.now + MINUTE)
            action = creating(new)
            answer, after = (Conflict, record) if record else (new, new)
        elif step.call == "consume":
            version = 1 + step.version_off
            action = call("consume", id, version, step.digest, step.by)
            if record:
                answer, after = consumption(record, version, step.digest, step.by, clock.now)
        else:
            version = (record.version if record else 0) + step.version_off
            action = transitions(id, version, step.by, step.comment)[step.call]
            if record:
                answer, after = transition(record, step, version, clock.now)

        expect(store, action, answer, f"at {clock.now}")
        expect_stored(store, id, after, action)
        if after:
            records[id] = after
    assert {id: store.get(id) for id in records} == records


def onward(newest: list[Approval], now: datetime) -> str:
    match newest:
        case [Approval(status="pending") as record]:
            return "approved" if now < record.expires_at else "timed_out"
        case [Approval(status="approved", version=1) as record] if now < record.expires_at:
            return "consume"
    return "create"


def transition(
    record: Approval, step: Step, version: int, now: datetime
) -> tuple[object, Approval]:
    """The answer, and the record afterwards."""
    status = cast(Status, step.call)
    open_to = ["approved", "denied"] if now < record.expires_at else ["timed_out"]
    if version != record.version:
        return Conflict, record
    if record.status == "pending" and status in open_to:
        after = closed(record, status, now, step.by, step.comment)
        return after, after
    return WrongState, record


def consumption(
    record: Approval, version: int, digest: str, by: str, now: datetime
) -> tuple[object, Approval]:
    """The answer, and the record afterwards."""
    rows: list[tuple[bool, object]] = [
        (record.status != "approved", WrongState),
        (digest != record.token_digest, BadToken),
        (record.version == 2 and record.consumed_by != by, WrongState),
        (version != 1, Conflict),
        (record.version == 2, Receipt(record, replayed=True)),
        (now >= record.expires_at, WrongState),
    ]
    for matches, answer in rows:
        if matches:
            return answer, record
    spent = replace(record, version=2, consumed_by=by, consumed_at=now)
    return Receipt(spent, replayed=False), spent
