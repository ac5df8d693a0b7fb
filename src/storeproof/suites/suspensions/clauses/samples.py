"""The records that the clauses start from."""

from dataclasses import replace
from hashlib import sha256
from operator import methodcaller as call

from storeproof.suites.kit.clauses.assertions import Call, expect
from storeproof.suites.kit.clauses.secrecy import marked
from storeproof.suites.kit.clock import START
from storeproof.suites.kit.secret import Secret
from storeproof.suites.suspensions.contract import Suspension, SuspensionStore

ENVELOPE = marked()
WORKER = "the worker"


def described(id: str = "id", envelope: Secret = ENVELOPE) -> Suspension:
    digest = sha256(envelope.expose()).hexdigest()
    return Suspension(id, "the operation", digest, START, {"tool": "send mail"})


def creating(suspension: Suspension, envelope: Secret = ENVELOPE) -> Call:
    return call("create", suspension, envelope)


def stored(
    store: SuspensionStore, id: str = "id", envelope: Secret = ENVELOPE, by: str | None = None
) -> Suspension:
    """Creates it and, with `by`, claims it. Gives the record that must now be stored."""
    expect(store, creating(described(id, envelope), envelope), described(id, envelope))
    record = replace(described(id, envelope), claimed_by=by)
    if by:
        expect(store, call("claim", id, by), record)
    return record


def expect_envelope(store: SuspensionStore, id: str, envelope: Secret = ENVELOPE) -> None:
    """Claims it as WORKER, to look."""
    __tracebackhide__ = True
    store.claim(id, WORKER)
    expect(store, call("reveal", id, WORKER), envelope)
