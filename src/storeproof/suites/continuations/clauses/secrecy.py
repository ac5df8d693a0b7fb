"""The arguments at rest."""

import threading
from collections.abc import Callable
from operator import methodcaller as call

import pytest

from storeproof import clause
from storeproof.hazards import Race
from storeproof.suites.continuations.clauses.samples import (
    WORKER,
    effect,
    expect_at,
    operation,
    paused,
    prepared,
    result,
)
from storeproof.suites.continuations.contract import Continuation, ContinuationStore
from storeproof.suites.kit.clauses.assertions import DEADLINE, at, expect
from storeproof.suites.kit.clauses.base import sole_winner
from storeproof.suites.kit.clauses.sealing import Keeping, SealingApart, WatchedCipher
from storeproof.suites.kit.clock import Clock
from storeproof.suites.kit.errors import Conflict, WrongState
from storeproof.suites.kit.secret import Secret

HOLD = 1.0
"""How long a claim waits for a cancel that is itself waiting for the claim. Both may be right."""

Ending = Callable[[ContinuationStore, str], object]


class Secrecy(SealingApart):
    @pytest.fixture
    def keeping(self, clock: Clock) -> Keeping:
        def put(store: ContinuationStore, id: str, secret: Secret) -> Continuation:
            store.create(paused(id, secret), secret)
            return paused(id, secret)

        def take(store: ContinuationStore, id: str) -> Secret:
            return store.claim(id, 0, WORKER).arguments

        def when_due(ending: Ending) -> Ending:
            def end(store: ContinuationStore, id: str) -> None:
                with at(clock, DEADLINE):
                    ending(store, id)

            return end

        def refused(name: str) -> Ending:
            return when_due(lambda store, id: expect(store, operation(name, id, 0), WrongState))

        endings: dict[str, Ending] = {
            "claim": take,
            "cancel": lambda store, id: store.cancel(id, 0),
            "expire": when_due(lambda store, id: store.expire(id, 0)),
            "a late get": when_due(lambda store, id: store.get(id)),
            "a late claim": refused("claim"),
            "a late cancel": refused("cancel"),
            "sweep": when_due(lambda store, id: store.sweep()),
        }
        return Keeping("continuation", put, take, endings)

    @clause("CIPHER-04", needs="cipher")
    def test_get_expires_a_record_without_decrypting(
        self, store: ContinuationStore, clock: Clock, cipher: WatchedCipher
    ) -> None:
        expired = effect("expire", prepared(store, clock, "id", "pending"), DEADLINE)
        cipher.failure, cipher.decryptions = OSError, 0

        expect_at(store, clock, DEADLINE, call("get", "id"), expired, expired)
        assert cipher.decryptions == 0

    @clause("CIPHER-06", needs="cipher")
    def test_a_cancel_during_a_claims_decrypt_waits_and_loses_or_wins_outright(
        self, store: ContinuationStore, clock: Clock, cipher: WatchedCipher, race: Race
    ) -> None:
        record = prepared(store, clock, "id", "pending")
        started, cancelled = threading.Event(), threading.Event()

        def hold() -> None:
            started.set()
            cancelled.wait(HOLD)

        def claim(handle: ContinuationStore) -> object:
            try:
                return handle.claim("id", 0, WORKER)
            finally:
                started.set()

        def cancel(handle: ContinuationStore) -> object:
            started.wait()
            try:
                return handle.cancel("id", 0)
            finally:
                cancelled.set()

        cipher.while_decrypting, cipher.decryptions = hold, 0
        attempts = race(claim, cancel)

        assert cipher.decryptions > 0
        winner = sole_winner(attempts, Conflict)
        name = "claim" if winner is attempts[0] else "cancel"
        after = effect(name, record, clock.now)
        assert (winner.value, store.get("id")) == (result(name, after), after)
