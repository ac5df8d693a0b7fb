"""The records that the clauses start from, and what each operation must make of them."""

from dataclasses import replace
from datetime import datetime
from hashlib import sha256
from operator import methodcaller as call

from storeproof.suites.continuations.contract import Claim, Continuation, ContinuationStore
from storeproof.suites.kit.clauses.assertions import (
    CREATED,
    DEADLINE,
    Call,
    at,
    expect,
    expect_stored,
)
from storeproof.suites.kit.clauses.secrecy import marked
from storeproof.suites.kit.clock import SECOND, START, Clock
from storeproof.suites.kit.secret import Secret

ARGUMENTS = marked()
WORKER, OPERATOR, REASON = "the worker", "the operator", "worker-died"
OPERATIONS = ["claim", "cancel", "expire", "complete", "abandon"]
ROUTES = {
    "pending": [],
    "claimed": ["claim"],
    "cancelled": ["cancel"],
    "expired": ["expire"],
    "completed": ["claim", "complete"],
    "uncertain": ["claim", "abandon"],
}


def paused(id: str = "id", arguments: Secret = ARGUMENTS) -> Continuation:
    return Continuation(id, sha256(arguments.expose()).hexdigest(), CREATED, DEADLINE)


def creating(record: Continuation, arguments: Secret = ARGUMENTS) -> Call:
    return call("create", record, arguments)


def operation(name: str, id: str, version: int, by: str | None = None) -> Call:
    rest = {
        "claim": [by or WORKER],
        "complete": [by or WORKER],
        "abandon": [by or OPERATOR, REASON],
    }
    return call(name, id, version, *rest.get(name, []))


def effect(name: str, record: Continuation, now: datetime, by: str | None = None) -> Continuation:
    """The record once `operation` has succeeded."""
    match name:
        case "claim":
            return replace(
                record, status="claimed", version=1, claimed_by=by or WORKER, claimed_at=now
            )
        case "cancel":
            return replace(record, status="cancelled", version=1)
        case "expire":
            return replace(record, status="expired", version=1)
        case "complete":
            return replace(record, status="completed", version=2, completed_at=now)
    closed = replace(record, status="uncertain", version=2, reason=REASON)
    return replace(closed, abandoned_by=by or OPERATOR, abandoned_at=now)


def result(name: str, record: Continuation, arguments: Secret = ARGUMENTS) -> object:
    return Claim(record, arguments) if name == "claim" else record


def prepared(store: ContinuationStore, clock: Clock, id: str, status: str) -> Continuation:
    """Brings a new record to this status, and gives the record that must now be stored."""
    record = paused(id)
    with at(clock, START):
        expect(store, creating(record), record)
        for name in ROUTES[status]:
            clock.now = DEADLINE if name == "expire" else clock.now + SECOND
            action = operation(name, id, record.version)
            record = effect(name, record, clock.now)
            expect(store, action, result(name, record))
    return record


def expect_at(
    store: ContinuationStore,
    clock: Clock,
    now: datetime,
    action: Call,
    answer: object,
    record: Continuation,
) -> None:
    """Makes the call at `now`. Reads the record at START, where `get` cannot expire it itself."""
    __tracebackhide__ = True
    with at(clock, now):
        expect(store, action, answer, f"at {now}, with its deadline at {record.expires_at}")
    with at(clock, START):
        expect_stored(store, record.id, record, action)


def expect_claimable(store: ContinuationStore, clock: Clock, record: Continuation) -> None:
    """A pending record still has its arguments."""
    __tracebackhide__ = True
    claimed = effect("claim", record, START)
    action = operation("claim", record.id, 0)
    expect_at(store, clock, START, action, Claim(claimed, ARGUMENTS), claimed)
