"""The records that the clauses start from."""

from dataclasses import replace
from datetime import datetime
from operator import methodcaller as call
from typing import cast

from storeproof.suites.approvals.contract import Approval, ApprovalStore, Receipt, Status
from storeproof.suites.kit.clauses.assertions import CREATED, DEADLINE, Call, at, expect
from storeproof.suites.kit.clock import SECOND, START, Clock

DIGEST = "0123456789abcdef" * 4
WRONG_DIGESTS = ["f" + DIGEST[1:], DIGEST[:-1] + "0"]
CLOSED: list[Status] = ["approved", "denied", "timed_out"]
STATES = ["pending", *CLOSED, "consumed"]
CONSUMER = "the consumer"


def request(id: str = "id") -> Approval:
    return Approval(id, "the subject", "the requester", DIGEST, CREATED, DEADLINE)


def creating(approval: Approval) -> Call:
    return call("create", approval)


def transitions(
    id: str, version: int, by: str = "the decider", comment: str | None = "why"
) -> dict[str, Call]:
    """By the status that each leads to."""
    return {
        "approved": call("approve", id, version, by, comment),
        "denied": call("deny", id, version, by, comment),
        "timed_out": call("time_out", id, version),
    }


def closed(
    record: Approval,
    status: Status,
    now: datetime,
    by: str | None = "the decider",
    comment: str | None = "why",
) -> Approval:
    """What one of `transitions` makes of a pending record."""
    by, comment = (None, None) if status == "timed_out" else (by, comment)
    return replace(record, status=status, version=1, decided_by=by, decided_at=now, comment=comment)


def prepared(store: ApprovalStore, clock: Clock, id: str, state: str) -> Approval:
    """Brings a new request to one of STATES, and gives the record that must now be stored."""
    record = request(id)
    with at(clock, START):
        expect(store, creating(record), record)
        if state != "pending":
            status = "approved" if state == "consumed" else cast(Status, state)
            clock.now = DEADLINE if state == "timed_out" else START + SECOND
            record = closed(record, status, clock.now)
            expect(store, transitions(id, 0)[status], record)
        if state == "consumed":
            clock.advance(SECOND)
            record = replace(record, version=2, consumed_by=CONSUMER, consumed_at=clock.now)
            expect(store, call("consume", id, 1, DIGEST, CONSUMER), Receipt(record, False))
    return record
